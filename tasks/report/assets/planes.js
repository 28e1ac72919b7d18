// Projects a plane onto any two components. Mirrors `build_plane_figure` in plotting/planes.py,
// which documents the data. `i` and `j` are the 0-based components on the x and y axes.

// Transforms a circle by the Cholesky factor [[l11, 0], [l21, l22]] of the 2 × 2 covariance.
function projectEllipse({ mean, covariance }, i, j) {
  const l11 = Math.sqrt(covariance[i][i]);
  const l21 = l11 ? covariance[i][j] / l11 : 0;
  const l22 = Math.sqrt(Math.max(covariance[j][j] - l21 ** 2, 0));
  const [circleX, circleY] = config.circleCoordinates;
  return {
    x: circleX.map((u) => mean[i] + l11 * u),
    y: circleX.map((u, index) => mean[j] + l21 * u + l22 * circleY[index]),
  };
}

function projectPoints(layer, points, i, j) {
  const selectPoints = (values) => layer.point_indices.map((index) => values[index]);
  const attributes = {
    x: selectPoints(points.score[i]),
    y: selectPoints(points.score[j]),
    text: selectPoints(points.name),
  };
  if (layer.color_measure) {
    const values = points[layer.color_measure];
    const [xWeight, yWeight] = [layer.weights[i], layer.weights[j]];
    const divisor = layer.color_measure === "contribution_pct" ? xWeight + yWeight : 1;
    const color = layer.point_indices.map((index) => (xWeight * values[i][index] + yWeight * values[j][index]) / divisor);
    attributes.marker = { ...layer.trace.marker, color };
  }
  return attributes;
}

function chooseTextPosition(x, y) {
  if (Math.abs(x) > config.sideLabelRatio * Math.abs(y)) return x > 0 ? "middle right" : "middle left";
  return y >= 0 ? "top center" : "bottom center";
}

function projectLayer(layer, points, i, j) {
  if (layer.mean) return projectEllipse(layer, i, j);
  if (layer.point_indices) return projectPoints(layer, points, i, j);
  const { coordinates, directions } = layer;
  const attributes = { x: coordinates[i], y: coordinates[j] };
  if (directions) attributes.textposition = directions[i].map((x, index) => chooseTextPosition(x, directions[j][index]));
  return attributes;
}

function buildPlaneFigure(plane, i, j, coloringIndex) {
  const { points, layout } = plane;
  const layers = [...(plane.colorings[coloringIndex]?.layers ?? []), ...plane.layers].filter(
    // A supplementary variable has coordinates on the retained components only.
    ({ coordinates }) => !coordinates || Math.max(i, j) < coordinates.length,
  );
  const addTitle = (axis, component) => ({ ...axis, title: { text: plane.axis_titles[component] } });
  return {
    data: layers.map((layer) => ({ ...layer.trace, ...projectLayer(layer, points, i, j) })),
    layout: { ...layout, xaxis: addTitle(layout.xaxis, i), yaxis: addTitle(layout.yaxis, j) },
  };
}
