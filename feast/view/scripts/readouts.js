// What is written over the cloud: the chosen point and the scale.

const element = (id) => document.getElementById(id);

// With all the digits that the file has, and no more.
function coordinateText({ decimals, values }, row) {
  const value = values[row];
  if (decimals !== null) return (value / 10 ** decimals).toFixed(decimals);
  for (let digits = 1; values instanceof Float32Array && digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return String(short);
  }
  return String(value);
}

function showPoint(cloud, row) {
  element("point").hidden = row === null;
  if (row === null) return;
  const [x, y, z] = cloud.coordinates.map((axis) => coordinateText(axis, row));
  const nameIn = (category) => category?.names[category.places[row]];
  const facts = {
    x,
    y,
    z,
    truth: nameIn(cloud.categories.truth),
    prediction: nameIn(cloud.categories.prediction),
    confidence: cloud.confidence && `${(100 * cloud.confidence[row]).toFixed(1)}%`,
  };
  for (const cell of element("point").querySelectorAll("[data-fact]")) cell.textContent = facts[cell.dataset.fact];
}

function showMarker(spot) {
  element("marker").hidden = !spot;
  if (spot) Object.assign(element("marker").style, { left: `${spot.x}px`, top: `${spot.y}px` });
}

// In perspective, a scale holds at one depth: the chosen point's, or else the target's.
function showScale(eye, spot, unit) {
  const scale = eye.pixelsPerUnit(spot ? spot.depth : eye.distance);
  const longest = 160 / scale;
  const decade = 10 ** Math.floor(Math.log10(longest));
  const length = Number((decade * ([5, 2].find((step) => step * decade <= longest) ?? 1)).toPrecision(1));
  element("scale").style.width = `${length * scale}px`;
  element("scale").textContent = `${length} ${unit}`.trim() + (spot ? " at the point" : "");
}
