// Starts Swagger UI on the API's OpenAPI document. `SwaggerUIBundle` comes from vendor/swagger-ui-bundle.js.

// Not location.href: that may hold a login, and fetch refuses an address with one.
const PAGE_URL = location.origin + location.pathname;

/** Swagger UI's style sheet has a dark theme, which a class on the root element turns on. */
function followColourScheme() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => document.documentElement.classList.toggle("dark-mode", prefersDark.matches);
  prefersDark.addEventListener("change", apply);
  apply();
}

followColourScheme();
SwaggerUIBundle({
  dom_id: "#reference",
  url: new URL("openapi.json", PAGE_URL).href,
  deepLinking: true,
  // The validator's badge would send the document's address to another site.
  validatorUrl: null,
});
