// Positions each text label directly beside its own point, without overlaps.

// Plotly's text positions in order of preference, each with its [x, y] direction from the point.
const LABEL_DIRECTIONS = {
  "top center": [0, -1],
  "middle right": [1, 0],
  "middle left": [-1, 0],
  "bottom center": [0, 1],
  "top right": [1, -1],
  "top left": [-1, -1],
  "bottom right": [1, 1],
  "bottom left": [-1, 1],
};
const LABEL_GAP_PX = 5;
// The `yshift` of a 3-D label in sections/projections.py.
const SCENE_LABEL_SHIFT_PX = 11;
const textMeasurer = document.createElement("canvas").getContext("2d");

const overlaps = (a, b) => a.left < b.right + 3 && b.left < a.right + 3 && a.top < b.bottom && b.top < a.bottom;
const measureDistance = (box, { x, y }) =>
  Math.hypot(Math.max(box.left - x, 0, x - box.right), Math.max(box.top - y, 0, y - box.bottom));

function buildLabelBox({ x, y, width, height, gap }, position) {
  const [dx, dy] = LABEL_DIRECTIONS[position];
  return new DOMRect(x + dx * gap + ((dx - 1) * width) / 2, y + dy * gap + ((dy - 1) * height) / 2, width, height);
}

// Sets each label's `position`: a free one to which no other point is nearer than its own. A required label
// accepts any free position. Without a position the label is hidden, and its name remains in the hover text.
function chooseLabelPositions(labels, bounds) {
  const occupiedBoxes = [];
  for (const label of labels) {
    const candidates = [label.preferredPosition, ...Object.keys(LABEL_DIRECTIONS)]
      .map((position) => [position, buildLabelBox(label, position)])
      .filter(([, box]) => box.left >= bounds.left && box.right <= bounds.right && box.top >= bounds.top)
      .filter(([, box]) => !occupiedBoxes.some((other) => overlaps(box, other)));
    const isUnambiguous = ([, box]) =>
      labels.every((other) => measureDistance(box, other) >= Math.max(measureDistance(box, label), 3) || other === label);
    const [position, box] = candidates.find(isUnambiguous) ?? (label.isRequired && candidates[0] ? candidates[0] : []);
    label.position = position;
    if (box) occupiedBoxes.push(box);
  }
}

function positionSceneLabels(chart) {
  const elements = queryAll(".annotation-text", chart);
  for (const element of elements) element.style.translate = "";
  const labels = elements.map((element) => {
    const box = element.getBoundingClientRect();
    const point = { x: box.x + box.width / 2, y: box.y + box.height / 2 + SCENE_LABEL_SHIFT_PX };
    const size = { width: box.width, height: box.height, gap: LABEL_GAP_PX };
    return { element, box, ...point, ...size, preferredPosition: "top center", isRequired: true };
  });
  chooseLabelPositions(labels, chart.getBoundingClientRect());
  for (const label of labels) {
    label.element.style.visibility = label.position ? "" : "hidden";
    if (!label.position) continue;
    const { x, y } = buildLabelBox(label, label.position);
    label.element.style.translate = `${x - label.box.x}px ${y - label.box.y}px`;
  }
}

function measureTraceLabels(chart, trace, preferredPositions) {
  const { xaxis, yaxis, font } = chart._fullLayout;
  const size = trace.textfont?.size ?? font.size;
  textMeasurer.font = `${size}px ${font.family}`;
  return trace.text.map((text, index) => ({
    x: xaxis._offset + xaxis.d2p(trace.x[index]),
    y: yaxis._offset + yaxis.d2p(trace.y[index]),
    width: textMeasurer.measureText(unescapeLabel(text)).width,
    height: size + 1,
    gap: trace.mode === "text" ? 1 : LABEL_GAP_PX,
    preferredPosition: Array.isArray(preferredPositions) ? preferredPositions[index] : preferredPositions,
    // Only an observation's marker is ambiguous enough to lose its label.
    isRequired: trace.mode === "text" || trace.hoverinfo === "skip",
  }));
}

// `preferredPositions` has each trace's original `textposition`. The top layer's labels have priority.
async function positionLabels(chart, preferredPositions) {
  if (chart._fullLayout.scene) return positionSceneLabels(chart);
  const isLabelled = ({ mode, visible }) => mode?.includes("text") && visible !== "legendonly";
  const indices = [...chart.data.keys()].filter((index) => isLabelled(chart.data[index])).reverse();
  const labelsByTrace = indices.map((index) => measureTraceLabels(chart, chart.data[index], preferredPositions[index]));
  const { xaxis, yaxis, width, height } = chart._fullLayout;
  const plotArea = new DOMRect(xaxis._offset, yaxis._offset, xaxis._length, yaxis._length);
  const visibleLabels = labelsByTrace.flat().filter((label) => measureDistance(plotArea, label) < 1);
  chooseLabelPositions(visibleLabels, new DOMRect(plotArea.x, 0, width - plotArea.x, height));
  const textposition = labelsByTrace.map((labels) => labels.map((label) => label.position ?? "top center"));
  const texttemplate = labelsByTrace.map((labels) => labels.map((label) => (label.position ? "%{text}" : " ")));
  const signature = JSON.stringify([indices, textposition, texttemplate]);
  // A restyle emits the event that calls this function again.
  if (!indices.length || signature === chart.labelSignature) return;
  chart.labelSignature = signature;
  await Plotly.restyle(chart, { textposition, texttemplate }, indices);
}
