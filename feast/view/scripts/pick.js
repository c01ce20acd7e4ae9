// The point under the pointer.

const PICK_REACH = 8; // pixels

// The row of the shown point that is drawn at (x, y), or else of the nearest within reach; null if there is none.
function pick(xyz, shown, eye, radius, x, y) {
  // This is Eye.onScreen without its arrays, since it runs for a million points at each turn of the wheel.
  const [[rx, ry, rz], [ux, uy, uz], [tx, ty, tz], [ox, oy, oz]] = [eye.right, eye.up, eye.toward, eye.target];
  const [across, upward] = [x - eye.canvas.clientWidth / 2, eye.canvas.clientHeight / 2 - y];
  const [focal, distance, covered] = [eye.pixelsPerUnit(1), eye.distance, radius ** 2];
  let best = null;
  let bestMiss = Math.max(PICK_REACH ** 2, covered);
  let bestDepth = Infinity;
  for (let row = 0; row < shown.length; row++) {
    if (!shown[row]) continue;
    const px = xyz[3 * row] - ox, py = xyz[3 * row + 1] - oy, pz = xyz[3 * row + 2] - oz;
    const depth = distance - (px * tx + py * ty + pz * tz);
    if (depth < NEAR * distance) continue;
    const missX = (focal / depth) * (px * rx + py * ry + pz * rz) - across;
    const missY = (focal / depth) * (px * ux + py * uy + pz * uz) - upward;
    // All discs that cover the pointer tie, so the front one wins.
    const miss = Math.max(missX * missX + missY * missY, covered);
    if (miss < bestMiss || (miss === bestMiss && depth < bestDepth)) [best, bestMiss, bestDepth] = [row, miss, depth];
  }
  return best;
}
