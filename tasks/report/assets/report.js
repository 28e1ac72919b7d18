"use strict";
// Events, theme switching and lazy rendering: one section is open, and a card renders when it becomes visible.
// User-supplied names enter the DOM only through textContent, and reach plotly already escaped.

const root = document.documentElement;
const darkModeQuery = matchMedia("(prefers-color-scheme: dark)");
const INITIAL_SEARCH_ROWS = 15;
const SEARCH_ROWS_GROWTH_FACTOR = 4;
const RESIZE_DEBOUNCE_MS = 150;
// The plotly template and the constants that render.py embeds; set on DOMContentLoaded.
let config;
// "dark" or "light" once the reader or the URL selects one; until then the system setting applies.
let selectedTheme = new URLSearchParams(location.hash.split("?")[1]).get("theme");

const queryAll = (selector, parent = document) => [...parent.querySelectorAll(selector)];
const getControl = (card, name) => card.querySelector(`[name="${name}"]`);
const getSelectedNumber = (card, name) => Number(getControl(card, name)?.value ?? 0);
const getVisibleCards = () => queryAll(".page.open .card").filter((card) => card.offsetParent);
const isDarkTheme = () => (selectedTheme ? selectedTheme === "dark" : darkModeQuery.matches);
// Inverts `escape_label` in formatting.py.
const unescapeLabel = (text) => String(text).replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code));

root.classList.add("scripted");
root.classList.toggle("loading", !location.hash);
root.classList.toggle("dark", isDarkTheme());

// Inverts `_pack_timestamps` in embedding.py.
function unpackTimestamps({ unitMs, differences }) {
  let time = 0;
  const length = { 86400000: 10, 1000: 19 }[unitMs] ?? 23;
  return differences.map((difference) => new Date((time += difference * unitMs)).toISOString().slice(0, length));
}

// Inverts `compress_bytes` in embedding.py.
function decompress(base64Text) {
  const binaryText = atob(base64Text);
  const bytes = new Uint8Array(binaryText.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binaryText.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

// The content security policy lists the hash of the script that this inserts.
let plotlyPromise;
function loadPlotly() {
  return (plotlyPromise ??= decompress(document.getElementById("plotly").textContent)
    .text()
    .then((text) => document.head.append(Object.assign(document.createElement("script"), { text }))));
}

// Inverts `serialize_card` in embedding.py.
async function decodeContent(base64Text) {
  const content = await decompress(base64Text).json();
  const timestamps = content.timestamps?.map(unpackTimestamps);
  for (const trace of content.figures?.flatMap((figure) => figure.data) ?? []) {
    if (trace.x?.timestamps !== undefined) trace.x = timestamps[trace.x.timestamps];
  }
  return content;
}

function loadContent(card) {
  const element = document.getElementById(card.dataset.source);
  return (element.contentPromise ??= decodeContent(element.textContent));
}

function setCaption(card, { title, note }) {
  card.querySelector("h2").textContent = title;
  card.querySelector(".chart")?.setAttribute("aria-label", title);
  if (note !== undefined) card.querySelector(".note").textContent = note;
}

// Renders are queued per card, so the last one shows the current state of the controls.
function renderCard(card, searchRowLimit = INITIAL_SEARCH_ROWS) {
  const chart = card.querySelector(".chart");
  const render = async () => {
    const [content] = await Promise.all([loadContent(card), chart && loadPlotly()]);
    if (!card.offsetParent) return;
    if (chart) await renderChart(card, chart, content);
    else renderSearchResults(card, content.searchIndex, searchRowLimit);
  };
  visibilityObserver.unobserve(card);
  chart?.classList.remove("drawn");
  const pendingRender = (card.pendingRender ?? Promise.resolve()).then(render).catch(reportError);
  card.pendingRender = pendingRender;
  return pendingRender.then(() => {
    if (card.pendingRender === pendingRender && chart?.dataset.width) chart.classList.add("drawn");
  });
}

const visibilityObserver = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) renderCard(target);
  },
  { rootMargin: "200px" },
);

// Purges every chart and schedules the cards of the open section for rendering.
function resetCards() {
  visibilityObserver.disconnect();
  queryAll(".chart[data-width]").forEach(purgeChart);
  for (const card of getVisibleCards().filter(({ dataset }) => dataset.source)) {
    visibilityObserver.observe(card);
    // Printing renders the remaining charts, and does not wait for decompression.
    loadContent(card);
    loadPlotly();
  }
}

function setMenuOpen(isOpen) {
  document.getElementById("pages").classList.toggle("open", isOpen);
  document.getElementById("menu").setAttribute("aria-expanded", isOpen);
}

function refreshTheme() {
  root.classList.toggle("dark", isDarkTheme());
  document.getElementById("theme").textContent = isDarkTheme() ? "Light" : "Dark";
  resetCards();
}

// Changes the other axis if it shows the same component as `control`.
function separateAxes(control) {
  const otherAxis = getControl(control.closest(".card"), { x: "y", y: "x" }[control.name]);
  if (otherAxis?.value === control.value) otherAxis.value = control.value === "0" ? "1" : "0";
}

function handleInput({ target }) {
  const card = target.closest(".card");
  separateAxes(target);
  renderCard(card);
  scheduleStateSave();
}

// The handlers of buttons, by their `data-action`.
const ACTIONS = {
  "toggle-theme": () => {
    selectedTheme = isDarkTheme() ? "light" : "dark";
    refreshTheme();
  },
  "show-more": (card) => renderCard(card, SEARCH_ROWS_GROWTH_FACTOR * queryAll("tbody tr", card).length),
  "select-range": (card, button) => selectRange(card, Number(button.dataset.months)),
  "mark-point": (card, button) => markPoint(card, button.textContent),
  "clear-mark": (card) => {
    getControl(card, "mark").value = "";
    return renderCard(card);
  },
  "save-image": (card) => saveImage(card),
  "download-data": (card) => downloadData(card),
  "copy-sql": (card, button) => copySql(card, button),
};

async function handleClick({ target }) {
  setMenuOpen(target.id === "menu" && target.ariaExpanded !== "true");
  // The current history entry must be complete before a link or an action leaves it.
  saveState();
  if (!target.dataset.action) return;
  await ACTIONS[target.dataset.action](target.closest(".card"), target);
  saveState();
}

let resizeTimer;
function handleResize() {
  clearTimeout(resizeTimer);
  const hasNewWidth = (chart) => Number(chart.dataset.width) !== chart.clientWidth;
  resizeTimer = setTimeout(() => queryAll(".chart[data-width]").some(hasNewWidth) && resetCards(), RESIZE_DEBOUNCE_MS);
}

function renderPendingCharts() {
  for (const card of getVisibleCards()) if (card.querySelector(".chart:not([data-width])")) renderCard(card);
}

addEventListener("DOMContentLoaded", () => {
  config = JSON.parse(document.getElementById("report-config").textContent);
  history.scrollRestoration = "manual";
  root.classList.remove("loading");
  restoreState();
  darkModeQuery.addEventListener("change", refreshTheme);
  addEventListener("hashchange", restoreState);
  addEventListener("scroll", scheduleStateSave);
  addEventListener("input", handleInput);
  addEventListener("click", handleClick);
  addEventListener("resize", handleResize);
  addEventListener("beforeprint", renderPendingCharts);
});
