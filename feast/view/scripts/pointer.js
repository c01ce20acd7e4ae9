// What the pointer does on the canvas.

const CLICK_SLACK = 4; // pixels that the pointer may stray in a click

function watchPointer(canvas, { orbit, pan, zoom, choose, centre }) {
  let strayed = 0;
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    strayed = 0;
  };
  canvas.onpointermove = ({ buttons, shiftKey, movementX, movementY }) => {
    if (!buttons) return;
    strayed += Math.hypot(movementX, movementY);
    if (strayed > CLICK_SLACK) (shiftKey || buttons > 1 ? pan : orbit)(movementX, movementY);
  };
  canvas.onclick = ({ offsetX, offsetY }) => {
    if (strayed <= CLICK_SLACK) choose(offsetX, offsetY);
  };
  canvas.ondblclick = centre;
  const wheel = (event) => {
    event.preventDefault();
    zoom(Math.exp(clamp(event.deltaY / 600, -0.2, 0.2)), event.offsetX, event.offsetY);
  };
  canvas.addEventListener("wheel", wheel, { passive: false });
}
