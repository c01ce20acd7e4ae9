// Joins the parts. The state is the form's controls, the eye and the chosen point.

async function start() {
  const scene = JSON.parse(element("scene").textContent);
  const canvas = document.querySelector("canvas");
  const cloud = await unpackCloud(scene);
  const painter = new Painter(canvas, cloud.count);
  const eye = new Eye(canvas, scene.view);
  let shown = new Uint8Array(cloud.count);
  let chosen = null; // a row
  let drawing = false;

  const placeOf = (row) => [...cloud.xyz.subarray(3 * row, 3 * row + 3)];
  const pointSize = () => element("size").valueAsNumber * clamp(Math.sqrt(eye.home.distance / eye.distance), 1, 4);
  const pointAt = (x, y) => pick(cloud.xyz, shown, eye, pointSize() / 2, x, y);
  const chosenSpot = () => (chosen === null ? null : eye.onScreen(placeOf(chosen)));

  function draw() {
    drawing = false;
    painter.draw(eye, pointSize());
    showMarker(chosenSpot());
    showScale(eye, chosenSpot(), scene.unit);
  }

  function redraw() {
    if (!drawing) requestAnimationFrame(draw);
    drawing = true;
  }

  function choose(row) {
    chosen = row;
    showPoint(cloud, row);
    redraw();
  }

  function filter() {
    const cut = element("cut").valueAsNumber;
    shown = shownPoints(cloud, cut < scene.heights[1] - 1e-6 ? cut : Infinity);
    painter.upload("shown", shown);
    const hidden = cloud.count - shown.reduce((sum, one) => sum + one, 0);
    element("status").textContent = hidden ? `Hidden points: ${hidden.toLocaleString("en")}` : "";
    showLegends(element("colouring").value);
    choose(shown[chosen] ? chosen : null);
  }

  async function recolour() {
    const name = element("colouring").value;
    canvas.ariaBusy = "true";
    const rgb = await unpack(scene.colours[name]);
    if (name !== element("colouring").value) return; // a later choice has overtaken this one
    painter.upload("colour", rgb);
    filter();
    canvas.ariaBusy = "false";
  }

  painter.upload("position", cloud.xyz);
  watchLegends(filter);
  watchPointer(canvas, {
    orbit(x, y) {
      eye.orbit(x, y, chosenSpot() ? placeOf(chosen) : eye.target);
      redraw();
    },
    pan(x, y) {
      eye.pan(x, y);
      redraw();
    },
    zoom(factor, x, y) {
      // At the surface's own depth, zooming neither stalls before it nor passes through it.
      const row = pointAt(x, y);
      if (row !== null) eye.focus(placeOf(row));
      eye.zoom(factor, x, y);
      redraw();
    },
    choose: (x, y) => choose(pointAt(x, y)),
    centre() {
      if (!chosenSpot()) return;
      eye.go({ target: placeOf(chosen), distance: chosenSpot().depth });
      redraw();
    },
  });
  element("colouring").onchange = recolour;
  element("cut").oninput = filter;
  element("size").oninput = window.onresize = redraw;
  element("start-over").onclick = () => {
    element("controls").reset();
    eye.go(eye.home);
    choose(null);
    recolour();
  };
  element("voxel").onclick = () => {
    eye.go(scene.voxel);
    element("colouring").value = "neighbour";
    choose(null);
    recolour();
  };
  await recolour(); // last, so that a choice made meanwhile has its handler
}

// The overlays need no WebGL.
for (const button of document.querySelectorAll("[data-camera]")) {
  button.onclick = () => enlarge(element(`camera-${button.dataset.camera}`).querySelector(".picture"));
}
start().catch((error) => (element("status").textContent = `The cloud cannot be drawn: ${error.message}.`));
