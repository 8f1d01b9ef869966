// Finding boxes by module, op, node, value or weight, and lines of the source by their text.

const search = document.getElementById("search");
const results = document.getElementById("results");
const MOST_RESULTS = 100;
let matches = [];
let activeMatch = 0;

function boxEntry(box) {
  const weights = box.inputs.filter((value) => value.maker === null);
  const values = [...box.outputs, ...weights].flatMap((value) => [value.name, value.stored]);
  const names = [box.name, box.label, box.kind, box.origin, box.layer, ...values];
  return { box, names, text: box.fullName, about: box.kind || "module", go: () => jumpTo(box) };
}

function lineEntry(text, line) {
  const go = () => chooseLine(line);
  return { line, names: [text], text: text.trim(), about: `line ${line + 1}`, go };
}

const searchable = [...boxes.slice(1).map(boxEntry), ...model.source.map(lineEntry)];
for (const entry of searchable) {
  entry.names = entry.names.filter(Boolean).map((name) => name.toLowerCase());
}

/** The entries that have every word. Those come first in which the text is a name, or ends one. */
function find(text) {
  const query = text.trim().toLowerCase();
  if (!query) return [];
  const words = query.split(/\s+/);
  const found = searchable.filter(({ names }) =>
    words.every((word) => names.some((name) => name.includes(word))),
  );
  const rank = ({ names }) =>
    names.includes(query) ? 2 : Number(names.some((name) => name.endsWith(`.${query}`)));
  return found.sort((a, b) => rank(b) - rank(a));
}

function markMatches() {
  markBoxes("match", matches.flatMap((entry) => entry.box ?? []));
  markLines("found", matches.flatMap((entry) => entry.line ?? []));
}

function showResults(isOpen) {
  results.hidden = !isOpen || !search.value.trim();
  search.ariaExpanded = !results.hidden;
}

function listMatches() {
  matches = find(search.value);
  const options = matches.slice(0, MOST_RESULTS).map(({ text, about }, index) => {
    const option = element("li", "", element("span", "", text), element("span", "about", about));
    Object.assign(option, { id: `match-${index}`, role: "option" });
    option.addEventListener("click", () => choose(index));
    return option;
  });
  const count = matches.length === 1 ? "1 match" : `${matches.length || "No"} matches`;
  const shown = matches.length > MOST_RESULTS ? `, of which ${MOST_RESULTS} are listed` : "";
  results.replaceChildren(...options, element("li", "count", count + shown));
  showResults(true);
  markMatches();
  activate(0);
}

function activate(index) {
  const options = [...results.querySelectorAll("[role=option]")];
  if (!options.length) return search.removeAttribute("aria-activedescendant");
  activeMatch = (index + options.length) % options.length;
  options.forEach((option, place) => (option.ariaSelected = place === activeMatch));
  options[activeMatch].scrollIntoView({ block: "nearest" });
  search.setAttribute("aria-activedescendant", options[activeMatch].id);
}

function choose(index) {
  matches[index]?.go();
}

const SEARCH_KEYS = new Map([
  ["ArrowDown", () => activate(activeMatch + 1)],
  ["ArrowUp", () => activate(activeMatch - 1)],
  ["Enter", () => choose(activeMatch)],
  ["Escape", () => {
    search.value = "";
    listMatches();
    viewport.focus();
  }],
]);

search.addEventListener("input", listMatches);
search.addEventListener("focus", () => showResults(true));
search.addEventListener("blur", () => showResults(false));
search.addEventListener("keydown", (event) => {
  if (!SEARCH_KEYS.has(event.key) || event.isComposing) return;
  event.preventDefault();
  SEARCH_KEYS.get(event.key)();
});
// Keep the focus in the field, or the list would close before a click reached it.
results.addEventListener("mousedown", (event) => event.preventDefault());
