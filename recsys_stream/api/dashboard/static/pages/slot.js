// The slot preview: a user's list under a slot and a filter, beside what each rule did to it.

import { call } from "../api.js";
import { badge, card, code, field, form, html, note, notice, replace, select, show, textInput } from "../dom.js";
import { goTo, redirectTo } from "../links.js";
import { Panel } from "../loading.js";
import { Catalogue, itemsIn } from "../parts/catalogue.js";
import { CAUSES_IN_FULL } from "../parts/explanation.js";
import { originOf, rankedList } from "../parts/ranked-list.js";
import { awaitUser, randomUserButton, rememberUser, userInput } from "../parts/user-picker.js";
import { onStatus } from "../system.js";
import { ruleSteps } from "./slot-steps.js";

const DEFAULT_SLOT = "default";
const ATTRIBUTES_NAMED = 20;
// The parts of a score that get a badge in the list.
const RULE_BADGES = { pin: "pinned", boost: "boosted", explore: "exploring", impressions: "ignored before" };

export function slotPage(parameters, signal) {
  const asked = {
    slot: parameters.get("slot") || DEFAULT_SLOT,
    user: parameters.get("user"),
    filter: parameters.get("filter") ?? "",
  };
  const user = userInput(asked.user);
  const filter = textInput({ id: "filter", placeholder: "price < 20 and in_stock", value: asked.filter });
  const slot = select({ id: "slot", value: asked.slot }, [[asked.slot, asked.slot]]);
  const typed = () => ({ slot: slot.value, user: user.value, filter: filter.value });
  const submit = () => goTo(typed());
  slot.onchange = submit;

  const onSlots = (slots) => {
    const names = new Set([...slots.map((entry) => entry.name), asked.slot]);
    replace(
      slot,
      [...names].map((name) => html("option", { value: name, selected: name === asked.slot }, name)),
    );
  };
  const onUser = (chosen) => redirectTo({ ...typed(), user: chosen });
  const panel = asked.user ? previewPanel(signal, asked, onSlots) : awaitUser(signal, user, onUser);
  const fields = [field("Slot", slot), field("User", user), field("Extra filter", filter)];
  const buttons = [
    html("button.primary", { id: "show" }, "Show"),
    randomUserButton(panel, (chosen) => goTo({ ...typed(), user: chosen })),
  ];
  return [form("form.card.controls", submit, fields, buttons, attributeHint(signal)), panel.element];
}

function previewPanel(signal, asked, onSlots) {
  const panel = new Panel(signal);
  const read = async () => {
    const { slots } = await call("v1/slots");
    onSlots(slots);
    const { page, steps } = await call("v1/preview", { ...asked, explain: true, because: CAUSES_IN_FULL });
    const catalogue = await Catalogue.of([...itemsIn(page), ...steps.flatMap((step) => step.items)]);
    return { slots, page, steps, catalogue };
  };
  rememberUser(asked.user);
  panel.load(read, (preview) => drawPreview(asked, preview));
  return panel;
}

function drawPreview(asked, { slots, page, steps, catalogue }) {
  const { rules, problem } = slots.find((entry) => entry.name === asked.slot) ?? { rules: {} };
  const options = { before: steps[0].items, badges: ruleBadges, attributes: namesIn(rules, asked.filter) };
  const title = html("span", "List for ", html("bdi", asked.user));
  const comparison = note("The arrows and “new” compare it with the list before any rule.");
  const list = card(
    "list",
    [title, html("span.muted", originOf(page))],
    rankedList(page, catalogue, options),
    comparison,
  );
  const advice = note("To add slots, run ", code("recsys-stream slots set settings.toml"), ".");
  const explained = [problem && notice("warning", problem), ruleSteps(steps, rules, asked.filter, catalogue)];
  return html("div.preview", list, card("steps", "What each rule did", explained, slots.length === 1 && advice));
}

function ruleBadges({ parts }) {
  const names = Object.keys(RULE_BADGES).filter((part) => part in parts);
  return names.map((part) => badge(part === "boost" && parts.boost < 0 ? "lowered" : RULE_BADGES[part], "warning"));
}

/** Every word in the rules' conditions and caps. Those that name attributes are shown under each item. */
function namesIn({ filter = "", boost = [], max_per = {} }, extraFilter) {
  const conditions = [extraFilter, filter, ...boost.map((entry) => entry.when)].join(" ");
  return [...new Set([...(conditions.match(/[\p{L}\d_]+/gu) ?? []), ...Object.keys(max_per)])];
}

/** A line that names what a filter can read. */
function attributeHint(signal) {
  const hint = html("div.hint");
  onStatus(signal, (status, { attributes }) => {
    const names = [...attributes.slice(0, ATTRIBUTES_NAMED), "categories", "item"];
    const listed = names.map((name, n) => [n > 0 && ", ", code(name)]);
    show(hint, note("A filter can read ", listed, ", and the user's profile as ", code("user.NAME"), "."));
  });
  return hint;
}
