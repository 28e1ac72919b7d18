// Saves a card as an image or as CSV, and copies its SQL.

const IMAGE_WIDTH_PX = 1100;
const IMAGE_SCALE = 2;
const IMAGE_TITLE_LINE_LENGTH = 100;
const IMAGE_NOTE_LINE_LENGTH = 165;
const FEEDBACK_DURATION_MS = 1500;

const escapeLabel = (text) => text.replace(/[&<>{}$]/g, (character) => `&#${character.charCodeAt(0)};`);
const wrapText = (text, length) => text.match(new RegExp(`\\S.{0,${length - 1}}(?=\\s|$)|\\S{${length}}`, "g")) ?? [];

function downloadFile(card, extension, url) {
  const name = `${card.closest(".page").dataset.title}-${card.dataset.key}.${extension}`;
  Object.assign(document.createElement("a"), { href: url, download: name }).click();
}

async function getRenderedChart(card) {
  const chart = card.querySelector(".chart");
  await (chart.dataset.width ? card.pendingRender : renderCard(card));
  return chart;
}

// Saves the chart as displayed, with the title, notes, credit and synthetic label that surround it on the page.
async function saveImage(card) {
  const chart = await getRenderedChart(card);
  const notes = [".synthetic-label", ".note", ".footnote"].map((selector) => card.querySelector(selector));
  notes.push(card.closest(".page").querySelector(".credit"));
  const noteText = notes.filter(Boolean).map((element) => element.textContent.replace(/([^.])$/, "$1.")).join(" ");
  const titleLines = wrapText(card.querySelector("h2").textContent, IMAGE_TITLE_LINE_LENGTH).map(escapeLabel);
  const noteLines = wrapText(noteText, IMAGE_NOTE_LINE_LENGTH).map(escapeLabel);
  const top = 95 + 24 * titleLines.length + 16 * noteLines.length;
  const layout = {
    ...chart.layout,
    title: {
      text: titleLines.join("<br>"),
      subtitle: { text: noteLines.join("<br>"), font: { size: 12 } },
      font: { size: 18 },
      x: 0.015,
      y: 1,
      yanchor: "top",
      pad: { t: 28 },
    },
    legend: { ...chart.layout.legend, xref: "paper", yref: "paper", y: 1.01, yanchor: "bottom" },
    margin: { ...chart.layout.margin, t: top },
  };
  const size = { width: IMAGE_WIDTH_PX, height: chart.layout.height + top, scale: IMAGE_SCALE };
  downloadFile(card, "png", await Plotly.toImage({ data: chart.data, layout }, { format: "png", ...size }));
}

// Returns the name at `value` on an axis of names, and otherwise `value`.
function getAxisValue(axis, value) {
  const index = axis?.ticktext && axis.type !== "log" ? axis.tickvals.indexOf(value) : -1;
  return index < 0 ? value : axis.ticktext[index];
}

// Returns one [series, label, x, y, z] row per data point of `trace`.
function listTraceRows(trace, layout) {
  const [xAxis, yAxis] = [layout[`xaxis${(trace.xaxis ?? "x").slice(1)}`], layout[getAxisKey(trace)]];
  const series = trace.name || [xAxis, yAxis].map((axis) => axis?.title?.text).filter(Boolean).join(" / ");
  if (trace.type === "heatmap") {
    return trace.z.flatMap((values, row) =>
      values.flatMap((value, column) => {
        // The hover text has the names that the ticks truncate.
        const [y, x] = trace.hovertext?.[row][column].split("<br>") ?? [
          trace.y?.[row] ?? getAxisValue(yAxis, row),
          trace.x?.[column] ?? getAxisValue(xAxis, column),
        ];
        return value === null ? [] : [[trace.colorbar.title.text, "", x, y, value]];
      }),
    );
  }
  if (trace.type === "violin") return trace.x.map((value) => [series, "", value, getAxisValue(yAxis, trace.y0), ""]);
  // A trace without hover text is a decoration, such as an ellipse.
  if (trace.hoverinfo) return [];
  const labels = trace.hovertext ?? trace.text;
  return trace.x.flatMap((x, index) => {
    const y = getAxisValue(yAxis, trace.y[index]);
    return y === null ? [] : [[series, labels?.[index] ?? "", getAxisValue(xAxis, x), y, trace.z?.[index] ?? ""]];
  });
}

// Quotes text, and prefixes an apostrophe to text that a spreadsheet would evaluate as a formula.
function formatCsvCell(value) {
  if (typeof value !== "string" || !value) return value;
  return `"${value.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
}

function parseTableCell({ textContent, className }) {
  const number = Number(textContent.replace("−", "-").replaceAll(",", ""));
  return className === "number" && textContent && !Number.isNaN(number) ? number : textContent;
}

// Formats the chart's points, or the cells of a card that has only a table.
async function formatCardCsv(card) {
  let rows = queryAll("tr", card).map((row) => [...row.cells].map(parseTableCell));
  if (card.querySelector(".chart")) {
    const { data, layout } = await getRenderedChart(card);
    const unescapeCell = (value) => (typeof value === "string" ? unescapeLabel(value) : value);
    const points = data.flatMap((trace) => listTraceRows(trace, layout)).map((row) => row.map(unescapeCell));
    rows = [["series", "label", "x", "y", "z"], ...points];
  }
  return rows.map((row) => `${row.map(formatCsvCell).join(",")}\r\n`).join("");
}

async function downloadData(card) {
  // The byte order mark makes Excel read UTF-8.
  const url = URL.createObjectURL(new Blob(["\ufeff", await formatCardCsv(card)], { type: "text/csv" }));
  downloadFile(card, "csv", url);
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

async function copySql(card, button) {
  const sqlElement = card.querySelector("pre");
  try {
    await navigator.clipboard.writeText(sqlElement.textContent);
  } catch {
    // Plain HTTP has no clipboard API, so select the text for a manual copy.
    card.querySelector("details").open = true;
    return getSelection().selectAllChildren(sqlElement);
  }
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy SQL"), FEEDBACK_DURATION_MS);
}
