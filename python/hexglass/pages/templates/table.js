"use strict";
// Sorting and filtering work on the data, and only the first rows are drawn, so size costs little.
(() => {
  const ROWS_AT_ONCE = 100;
  const [filter, marked, count, more] = ["filter", "marked", "count", "more"].map((id) => document.getElementById(id));
  const headings = [...document.querySelectorAll("#nodes th")];
  const collator = new Intl.Collator("en", { numeric: true });

  // A cell is its text, or a pair of its text and the number by which it sorts.
  const isFigure = Array.isArray;
  const textOf = (cell) => (isFigure(cell) ? cell[0] : cell);
  const keyOf = (cell) => (isFigure(cell) ? cell[1] : cell || null);

  const rows = JSON.parse(document.getElementById("rows").textContent);
  for (const row of rows) row.text = row.cells.map(textOf).join(" ").toLowerCase();
  let limit = ROWS_AT_ONCE;
  let chosenNode = null;

  function rowElement(row) {
    const element = document.createElement("tr");
    element.className = row.tone;
    for (const cell of row.cells) {
      Object.assign(element.insertCell(), { textContent: textOf(cell), className: isFigure(cell) ? "figure" : "" });
    }
    return element;
  }

  function draw() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const matches = (row) =>
      chosenNode === null ? words.every((word) => row.text.includes(word)) : row.cells[0] === chosenNode;
    const found = rows.filter((row) => (row.tone || !marked.checked) && matches(row));
    document.querySelector("#nodes tbody").replaceChildren(...found.slice(0, limit).map(rowElement));
    count.textContent = `${found.length} of ${rows.length}`;
    more.hidden = found.length <= limit;
  }

  function show(node) {
    chosenNode = node;
    limit = ROWS_AT_ONCE;
    draw();
  }

  function sortBy(column) {
    const sign = headings[column].ariaSort === "ascending" ? -1 : 1;
    for (const heading of headings) heading.ariaSort = null;
    headings[column].ariaSort = sign > 0 ? "ascending" : "descending";
    rows.sort((first, second) => {
      const [a, b] = [keyOf(first.cells[column]), keyOf(second.cells[column])];
      if (a === null || b === null) return (a === null) - (b === null);
      return sign * (typeof a === "string" ? collator.compare(a, b) : (a > b) - (a < b));
    });
    show(chosenNode);
  }

  headings.forEach((heading, column) => heading.addEventListener("click", () => sortBy(column)));
  for (const control of [filter, marked]) control.addEventListener("input", () => show(null));
  more.addEventListener("click", () => {
    limit *= 2;
    draw();
  });
  document.addEventListener("click", (event) => {
    const node = event.target.closest("[data-node]")?.dataset.node;
    if (node === undefined) return;
    filter.value = node;
    marked.checked = false;
    show(node);
    filter.scrollIntoView();
  });
  draw();
})();
