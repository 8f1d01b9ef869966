// Finding boxes by module, op, node name, or the name of a value or a weight.

const search = document.getElementById("search");
const results = document.getElementById("results");
const MOST_RESULTS = 100;
let matches = [];
let activeMatch = 0;

const searchable = boxes.slice(1).map((box) => {
  const weights = box.inputs.filter((value) => value.maker === null);
  const values = box.isGroup ? [] : [...box.outputs, ...weights].map((value) => value.name);
  const names = [box.name, box.label, box.kind, box.origin ?? "", ...values];
  return { box, names: names.map((name) => name.toLowerCase()) };
});

/** The boxes that have every word, with those first that have the whole text as a name. */
function find(text) {
  const query = text.trim().toLowerCase();
  if (!query) return [];
  const words = query.split(/\s+/);
  const found = searchable.filter(({ names }) =>
    words.every((word) => names.some((name) => name.includes(word))),
  );
  const isExact = ({ names }) => names.includes(query);
  return found.sort((a, b) => isExact(b) - isExact(a)).map(({ box }) => box);
}

function showResults(isOpen) {
  results.hidden = !isOpen || !search.value.trim();
  search.ariaExpanded = !results.hidden;
}

function listMatches() {
  matches = find(search.value);
  const options = matches.slice(0, MOST_RESULTS).map((box, index) => {
    const kind = element("span", "about", box.kind || "module");
    const option = element("li", "", element("span", "", box.fullName), kind);
    Object.assign(option, { id: `match-${index}`, role: "option" });
    option.addEventListener("click", () => choose(index));
    return option;
  });
  const count = matches.length === 1 ? "1 match" : `${matches.length || "No"} matches`;
  const shown = matches.length > MOST_RESULTS ? `, of which ${MOST_RESULTS} are listed` : "";
  results.replaceChildren(...options, element("li", "count", count + shown));
  showResults(true);
  markBoxes("match", matches);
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
  if (matches[index]) jumpTo(matches[index]);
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
