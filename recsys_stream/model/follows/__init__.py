"""The follow table: which items users choose soon after an item."""
