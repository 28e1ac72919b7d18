// Zooms a time series. The card's `from` and `to` inputs hold the range; the value axes follow the visible points.

const VALUE_AXIS_PADDING = 0.07;
const DAY_MS = 86_400_000;

const parseTimestamp = (text) => Date.parse(text.length > 10 ? `${text.replace(" ", "T")}Z` : text);
const formatIsoDate = (time) => new Date(time).toISOString().slice(0, 10);
const formatDate = (time) => new Date(time).toUTCString().slice(5, 16).replace(/^0/, "");
const getAxisKey = (trace) => `yaxis${(trace.yaxis ?? "y").slice(1)}`;

// Returns the [time, value] pairs of `trace` within `range`, in milliseconds.
function selectVisiblePoints(trace, [start, end]) {
  return trace.x
    .map((timestamp, index) => [parseTimestamp(timestamp), trace.y[index]])
    .filter(([time, value]) => value !== null && time >= start && time <= end);
}

function getTimeExtent(traces) {
  const times = traces.filter((trace) => trace.x.length).flatMap(({ x }) => [x[0], x.at(-1)].map(parseTimestamp));
  return [Math.min(...times), Math.max(...times)];
}

// Returns the selected range, which includes the whole last day, or null for the whole history.
function getSelectedRange(card, traces) {
  const [from, to] = ["from", "to"].map((name) => getControl(card, name).valueAsNumber);
  if (Number.isNaN(from) && Number.isNaN(to)) return null;
  const [first, last] = getTimeExtent(traces);
  const [start, end] = [Number.isNaN(from) ? first : from, Number.isNaN(to) ? last : to].sort((a, b) => a - b);
  const isIntraday = traces.some((trace) => trace.x[0]?.length > 10);
  return isIntraday ? [start, end + DAY_MS - 1] : [start - DAY_MS / 2, end + DAY_MS / 2];
}

// Returns the range of each value axis that has points within `range`, by layout key.
function computeValueRanges({ data, layout }, range) {
  const valueRanges = {};
  for (const [key, traces] of Object.entries(Object.groupBy(data, getAxisKey))) {
    let values = traces.flatMap((trace) => selectVisiblePoints(trace, range).map(([, value]) => value));
    if (layout[key]?.type === "log") values = values.filter((value) => value > 0).map(Math.log10);
    if (!values.length) continue;
    const [low, high] = [Math.min, Math.max].map((select) => values.reduce((a, b) => select(a, b)));
    const padding = VALUE_AXIS_PADDING * (high - low || Math.abs(high) || 1);
    valueRanges[key] = [low - padding, high + padding];
  }
  return valueRanges;
}

// Returns a copy of `figure` that shows `range`, or everything if it is null. A drag zooms the dates only.
function applyRange(figure, range) {
  const layout = { ...figure.layout };
  const valueRanges = range ? computeValueRanges(figure, range) : {};
  for (const key of new Set(figure.data.map(getAxisKey))) {
    layout[key] = { ...layout[key], fixedrange: true };
    if (valueRanges[key]) Object.assign(layout[key], { range: valueRanges[key], dtick: undefined });
  }
  if (range) layout.xaxis = { ...layout.xaxis, range: range.map((time) => new Date(time).toISOString().slice(0, -1)) };
  return { ...figure, layout };
}

// Describes the first series within `range`.
function formatRangeTitle([trace], range) {
  const points = selectVisiblePoints(trace, range);
  const name = unescapeLabel(trace.name);
  if (!points.length) return `${name} has no values in the selected range`;
  const style = trace.yhoverformat?.includes("%") ? "percent" : "decimal";
  const formatPoint = ([time, value]) =>
    `${formatDate(time)} (${value.toLocaleString("en", { style, maximumSignificantDigits: 3 }).replace("-", "−")})`;
  const sortedPoints = points.toSorted((a, b) => a[1] - b[1]);
  return (
    `From ${formatDate(points[0][0])} to ${formatDate(points.at(-1)[0])}, ${name} was highest on ` +
    `${formatPoint(sortedPoints.at(-1))} and lowest on ${formatPoint(sortedPoints[0])}`
  );
}

// Selects the last `monthCount` months, or the whole history for 0.
async function selectRange(card, monthCount) {
  const { figures } = await loadContent(card);
  const start = new Date(getTimeExtent(figures[getSelectedNumber(card, "figure")].data)[1]);
  const day = start.getUTCDate();
  start.setUTCMonth(start.getUTCMonth() - monthCount);
  if (start.getUTCDate() !== day) start.setUTCDate(0); // The earlier month is shorter.
  getControl(card, "from").value = monthCount ? formatIsoDate(start) : "";
  getControl(card, "to").value = "";
  await renderCard(card);
}

// Follows a drag or a reset with the value axes, the title and the inputs.
function handleZoom(card, chart, figure, update) {
  if (!Object.keys(update).some((key) => /^xaxis\.(auto)?range/.test(key))) return;
  const range = update["xaxis.range[0]"] && chart.layout.xaxis.range.map(parseTimestamp);
  const isIntraday = figure.data[0].x[0]?.length > 10;
  getControl(card, "from").value = range ? formatIsoDate(range[0] + (isIntraday ? 0 : DAY_MS - 1)) : "";
  getControl(card, "to").value = range ? formatIsoDate(range[1]) : "";
  scheduleStateSave();
  if (!range) return renderCard(card);
  setCaption(card, { title: formatRangeTitle(figure.data, range) });
  const valueRanges = Object.entries(computeValueRanges(figure, range));
  const updates = valueRanges.flatMap(([key, values]) => [[`${key}.range`, values], [`${key}.dtick`, null]]);
  Plotly.relayout(chart, Object.fromEntries(updates));
}
