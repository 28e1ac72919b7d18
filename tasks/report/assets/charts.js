// Renders a card's figure for the current viewport and theme.

const isTouchScreen = matchMedia("(pointer: coarse)").matches;
const NARROW_CHART_WIDTH_PX = 400;
const PLOTLY_CONFIG = {
  displaylogo: false,
  scrollZoom: false,
  showTips: false,
  displayModeBar: isTouchScreen ? false : "hover",
  // Plotly's default buttons include one that uploads the chart.
  modeBarButtons: [["resetViews"]],
};

// Returns a deep copy of `value` with the colours of the current theme.
function applyTheme(value, isColor = false) {
  if (Array.isArray(value) && !isColor && typeof value[0] !== "object") return value.slice();
  if (Array.isArray(value)) return value.map((item) => applyTheme(item, isColor));
  if (value && typeof value === "object") {
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, applyTheme(item, /color(scale)?$/.test(key))]),
    );
  }
  return (isColor && root.classList.contains("dark") && config.darkColors[value]) || value;
}

function buildResponsiveLayout(figure, plane, width) {
  const layout = { ...figure.layout, template: config.template, width };
  if (isTouchScreen) layout.dragmode = false; // A touch drag must scroll the page.
  if (plane) layout.height = Math.min(layout.height, width + (plane.points ? 100 : 20));
  if (layout.scene) layout.height = Math.min(layout.height, 0.8 * width); // A taller 3-D scene is clipped.
  // Three or more subplots in a narrow chart need smaller fonts.
  if (layout.xaxis3 && width < NARROW_CHART_WIDTH_PX) {
    for (const name of Object.keys(layout).filter((key) => /^[xy]axis/.test(key))) {
      layout[name] = { ...layout[name], tickfont: { size: 8 }, title: { ...layout[name].title, font: { size: 9 } } };
    }
  }
  return layout;
}

// Shrinks or removes a heatmap's cell text to fit the cell width.
function fitCellText(trace, chartWidth) {
  const cellWidth = (chartWidth - 100) / trace.z[0].length;
  if (cellWidth < 26) delete trace.texttemplate;
  else trace.textfont.size = cellWidth < 36 ? 9 : 12;
}

// Returns the figure and caption that the card's controls select.
async function selectView(card, { plane, figures, captions }) {
  const getSelected = (name) => getSelectedNumber(card, name);
  if (plane) {
    const [i, j, coloringIndex] = ["x", "y", "coloring"].map(getSelected);
    const figure = buildPlaneFigure(plane, i, j, coloringIndex);
    if (getControl(card, "mark")) await addMarkedPoint(card, figure, i, j);
    return { figure, caption: { title: plane.titles[i][j], note: plane.colorings[coloringIndex]?.note } };
  }
  const [figure, caption] = [figures, captions].map((items) => items[getSelected("figure")]);
  if (!getControl(card, "from")) return { figure, caption };
  const range = getSelectedRange(card, figure.data);
  const title = range ? formatRangeTitle(figure.data, range) : caption.title;
  return { figure: applyRange(figure, range), caption: { ...caption, title } };
}

async function renderChart(card, chart, content) {
  const { figure, caption } = await selectView(card, content);
  setCaption(card, caption);
  const width = chart.clientWidth;
  const layout = buildResponsiveLayout(figure, content.plane, width);
  const traces = applyTheme(figure.data);
  for (const trace of traces) if (trace.texttemplate) fitCellText(trace, width);
  purgeChart(chart);
  chart.style.minHeight = `${layout.height}px`;
  // Grow by up to 50% to match a taller card in the same row.
  if (!layout.scene) layout.height = Math.min(chart.clientHeight, 1.5 * layout.height);
  chart.dataset.width = width;
  await Plotly.newPlot(chart, traces, applyTheme(layout), PLOTLY_CONFIG);
  if (!chart._fullLayout) return; // The chart was purged while it was rendering.
  const updateLabels = () => positionLabels(chart, figure.data.map((trace) => trace.textposition));
  for (const event of ["plotly_afterplot", "plotly_relayout"]) chart.on(event, updateLabels);
  if (getControl(card, "from")) chart.on("plotly_relayout", (update) => handleZoom(card, chart, figure, update));
  await updateLabels();
}

// Releases the WebGL context explicitly: browsers allow only a few, and collect them late.
function purgeChart(chart) {
  const context = chart._fullLayout?.scene?._scene?.glplot?.gl;
  Plotly.purge(chart);
  context?.getExtension("WEBGL_lose_context")?.loseContext();
  chart.classList.remove("drawn");
  delete chart.dataset.width;
  delete chart.labelSignature;
}
