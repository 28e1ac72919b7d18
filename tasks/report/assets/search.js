// Renders the searchable table of cluster members, and marks a member on the biplot.

// Letters that Unicode normalization does not decompose.
const LETTER_REPLACEMENTS = { ø: "o", ł: "l", đ: "d", ð: "d", ı: "i", ß: "ss", æ: "ae", œ: "oe", þ: "th" };

// Removes case, accents, apostrophes and quotation marks, and unifies dashes.
const normalizeText = (text) =>
  text
    .replace(/['"`´ʼʻ′‚„\p{Pi}\p{Pf}]/gu, "")
    .normalize("NFKD")
    .toLowerCase()
    .replace(/\p{M}/gu, "")
    .replace(/\p{Pd}/gu, "-")
    .replace(/[^\0-\x7f]/g, (letter) => LETTER_REPLACEMENTS[letter] ?? letter);

const findPageCard = (card, key) => card.closest(".page").querySelector(`[data-key="${key}"]`);

function markPoint(card, name) {
  const biplot = findPageCard(card, "biplot");
  getControl(biplot, "mark").value = name;
  location.hash = biplot.closest(".section").dataset.route;
}

// Adds the member that the `mark` input names to the biplot. It need not be in the plotted sample.
async function addMarkedPoint(card, figure, i, j) {
  const name = getControl(card, "mark").value;
  const membersCard = name && findPageCard(card, "members");
  const searchIndex = membersCard && (await loadContent(membersCard)).searchIndex;
  const index = searchIndex ? searchIndex.names.indexOf(name) : -1;
  card.querySelector('[data-action="clear-mark"]').hidden = index < 0;
  if (index < 0) return;
  const [x, y] = [i, j].map((component) => searchIndex.scores[component][index]);
  const text = escapeLabel(name);
  const { trace, annotation } = config.markedPoint;
  figure.data.push({ ...trace, x: [x], y: [y], text: [text] });
  const lines = wrapText(name, 28).map(escapeLabel);
  figure.layout.annotations = [{ ...annotation, x, y, ax: 0, ay: y > 0 ? -70 : 70, text: lines.join("<br>") }];
}

function renderSearchResults(card, searchIndex, rowLimit) {
  const { names, clusters, legend } = searchIndex;
  const normalizedNames = (searchIndex.normalizedNames ??= names.map(normalizeText));
  const terms = normalizeText(getControl(card, "query").value).split(/\s+/);
  const cluster = getSelectedNumber(card, "cluster");
  const matchingIndices = [...names.keys()].filter(
    (index) => (!cluster || clusters[index] === cluster) && terms.every((term) => normalizedNames[index].includes(term)),
  );
  const tableBody = card.querySelector("tbody");
  tableBody.replaceChildren();
  for (const index of matchingIndices.slice(0, rowLimit)) {
    const { name, color } = legend[clusters[index]];
    const swatch = Object.assign(document.createElement("i"), { className: "swatch" });
    swatch.style.cssText = `--light: ${color}; --dark: ${config.darkColors[color] ?? color}`;
    const row = tableBody.insertRow();
    const nameElement = document.createElement(searchIndex.scores.length > 1 ? "button" : "span");
    nameElement.textContent = names[index];
    if (searchIndex.scores.length > 1) nameElement.dataset.action = "mark-point";
    row.insertCell().append(nameElement);
    row.insertCell().append(swatch, name);
  }
  setCaption(card, { title: cluster ? legend[cluster].title : searchIndex.title });
  const formatLength = (items) => items.length.toLocaleString("en");
  card.querySelector(".match-count").textContent = `${formatLength(matchingIndices)} of ${formatLength(names)} match.`;
  card.querySelector(".show-more").hidden = matchingIndices.length <= rowLimit;
}
