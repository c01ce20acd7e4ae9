// Where the cloud is seen from. Screen positions are CSS pixels from the canvas's top left corner.

const FOCAL = 2.2; // in half heights of the canvas
const NEAR = 0.01; // of the distance to the target

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const minus = (a, b) => a.map((value, axis) => value - b[axis]);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

class Eye {
  constructor(canvas, home) {
    this.canvas = canvas;
    this.home = home;
    this.go(home);
  }

  // Any of target, distance, azimuth and elevation.
  go(view) {
    Object.assign(this, view);
    const [cosine, sine] = [Math.cos(this.azimuth), Math.sin(this.azimuth)];
    const [level, rise] = [Math.cos(this.elevation), Math.sin(this.elevation)];
    this.right = [cosine, sine, 0];
    this.up = [-sine * rise, cosine * rise, level];
    this.toward = [sine * level, -cosine * level, rise];
  }

  // A place as steps from the target: rightward, upward and toward the eye.
  steps(place) {
    return [this.right, this.up, this.toward].map((axis) => dot(minus(place, this.target), axis));
  }

  moved(place, steps) {
    return place.map((at, axis) => at + dot(steps, [this.right[axis], this.up[axis], this.toward[axis]]));
  }

  pixelsPerUnit(depth) {
    return (FOCAL * this.canvas.clientHeight) / 2 / depth;
  }

  // Null if it is behind the eye.
  onScreen(place) {
    const [right, up, toward] = this.steps(place);
    const depth = this.distance - toward;
    if (depth < NEAR * this.distance) return null;
    const scale = this.pixelsPerUnit(depth);
    return { x: this.canvas.clientWidth / 2 + scale * right, y: this.canvas.clientHeight / 2 - scale * up, depth };
  }

  pan(x, y) {
    const scale = this.pixelsPerUnit(this.distance);
    this.target = this.moved(this.target, [-x / scale, y / scale, 0]);
  }

  // The pivot keeps its place on the screen.
  orbit(x, y, pivot) {
    const back = this.steps(pivot).map((step) => -step);
    this.go({ azimuth: this.azimuth - x / 200, elevation: clamp(this.elevation + y / 200, -Math.PI / 2, Math.PI / 2) });
    this.target = this.moved(pivot, back);
  }

  // Moves the target along the line of sight to a place's depth, which changes nothing on the screen.
  focus(place) {
    const [, , toward] = this.steps(place);
    this.target = this.moved(this.target, [0, 0, toward]);
    this.distance -= toward;
  }

  // What is at (x, y) stays there.
  zoom(wanted, x, y) {
    const factor = clamp(wanted * this.distance, this.home.distance / 1e5, 20 * this.home.distance) / this.distance;
    this.pan((1 - factor) * (this.canvas.clientWidth / 2 - x), (1 - factor) * (this.canvas.clientHeight / 2 - y));
    this.distance *= factor;
  }
}
