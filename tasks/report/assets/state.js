// Keeps the view's state in the URL fragment, so that the back button, a reload and a shared link restore it:
// #page/section?card.control=value&theme=dark&at=card&offset=120

const STICKY_HEADER_HEIGHT_PX = 110;
// Safari refuses more than 100 history updates in 30 seconds.
const STATE_SAVE_DEBOUNCE_MS = 300;
const REPORT_TITLE = document.title;
let stateSaveTimer;
// The route whose state is in the DOM; undefined during a restore, which a save would overwrite.
let restoredRoute;

const getRoute = () => location.hash.slice(1).split("?")[0];
const getParameterName = (control) => `${control.closest(".card").dataset.key}.${control.name}`;
const getVisibleControls = () => getVisibleCards().flatMap((card) => queryAll("select, input", card));
const getDefaultValue = (control) => (control.options ? control.querySelector("[selected]")?.value : "") ?? "";

function saveState() {
  clearTimeout(stateSaveTimer);
  if (restoredRoute !== getRoute()) return;
  const parameters = new URLSearchParams();
  for (const control of getVisibleControls()) {
    if (control.value !== getDefaultValue(control)) parameters.set(getParameterName(control), control.value);
  }
  if (selectedTheme) parameters.set("theme", selectedTheme);
  if (scrollY) {
    // A position relative to a card is valid at any screen width.
    const anchor = getVisibleCards().findLast((card) => card.getBoundingClientRect().top <= STICKY_HEADER_HEIGHT_PX);
    if (anchor) parameters.set("at", anchor.dataset.key);
    parameters.set("offset", Math.round(anchor ? -anchor.getBoundingClientRect().top : scrollY));
  }
  const fragment = `#${restoredRoute}${parameters.size ? `?${parameters}` : ""}`;
  if (!history.state || fragment !== (location.hash || "#")) history.replaceState({ isVisited: true }, "", fragment);
}

function scheduleStateSave() {
  clearTimeout(stateSaveTimer);
  stateSaveTimer = setTimeout(saveState, STATE_SAVE_DEBOUNCE_MS);
}

// Opens the page and section of `route`. Returns the default vertical scroll position.
function openRoute(route) {
  const pages = queryAll(".page");
  const page = pages.find((element) => element.dataset.route === route.split("/")[0]) ?? pages[0];
  const sections = queryAll(".section", page);
  const section = sections.find((element) => element.dataset.route === route) ?? sections[0];
  const isSamePage = page.classList.contains("open");
  for (const element of queryAll(".page, .section")) {
    element.classList.toggle("open", element === page || element === section);
  }
  for (const link of queryAll("nav a")) {
    const isCurrent = [page, section].some((element) => link.getAttribute("href") === `#${element?.dataset.route}`);
    link.ariaCurrent = isCurrent ? "page" : null;
  }
  document.title = [page.dataset.title, section?.dataset.title, REPORT_TITLE].filter(Boolean).join(" · ");
  // Switching sections within a page must not move the tab bar.
  return isSamePage && section ? Math.min(scrollY, section.offsetTop - STICKY_HEADER_HEIGHT_PX) : 0;
}

async function restoreState() {
  restoredRoute = undefined;
  const fragment = location.hash;
  const parameters = new URLSearchParams(fragment.split("?")[1]);
  const isVisited = Boolean(history.state);
  // The back button does not undo the choice of a theme.
  if (!isVisited) selectedTheme = parameters.get("theme") ?? selectedTheme;
  const defaultScrollY = openRoute(getRoute());
  // A plain link within the report leaves the controls as the reader last set them.
  if (isVisited || parameters.size) {
    for (const control of getVisibleControls()) {
      control.value = parameters.get(getParameterName(control)) ?? getDefaultValue(control);
      if (control.selectedIndex === -1) control.value = getDefaultValue(control);
    }
    getVisibleControls().forEach(separateAxes);
  }
  refreshTheme();
  const offset = Number(parameters.get("offset")) || 0;
  const cards = getVisibleCards();
  const anchor = cards.find((card) => card.dataset.key === parameters.get("at"));
  if (anchor) {
    // The height of the anchor and of a searchable list is final only after rendering.
    const isResized = (card) => card.dataset.source && (card === anchor || !card.querySelector(".chart"));
    await Promise.all(cards.filter(isResized).map((card) => renderCard(card)));
    if (location.hash !== fragment) return;
    scrollBy(0, anchor.getBoundingClientRect().top + Math.min(offset, anchor.offsetHeight + STICKY_HEADER_HEIGHT_PX));
  } else {
    scrollTo(0, isVisited || parameters.size ? offset : defaultScrollY);
  }
  restoredRoute = getRoute();
  saveState();
}
