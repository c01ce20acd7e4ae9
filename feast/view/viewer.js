"use strict";

const VERTEX = `
  attribute vec3 position, colour;
  uniform vec3 target, right, up, toward;
  uniform float range, aspect, size, cut;
  varying vec3 tint;
  const float FOCAL = 2.2;
  void main() {
    vec3 offset = position - target;
    float depth = range - dot(offset, toward);
    float near = range / 100.0;  // the far plane is at infinity
    gl_Position = vec4(FOCAL / aspect * dot(offset, right), FOCAL * dot(offset, up), depth - 2.0 * near, depth);
    if (position.z > cut) gl_Position = vec4(2, 2, 2, 1);
    gl_PointSize = size;
    tint = colour;
  }`;
const FRAGMENT = `
  precision mediump float;
  varying vec3 tint;
  void main() {
    float rim = length(gl_PointCoord - 0.5) * 2.0;
    if (rim > 1.0) discard;
    gl_FragColor = vec4(tint * (1.0 - 0.25 * rim * rim), 1);
  }`;

const element = (id) => document.getElementById(id);
const scene = JSON.parse(element("scene").textContent);
const canvas = document.querySelector("canvas");

function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

function compile(gl) {
  const program = gl.createProgram();
  for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX], [gl.FRAGMENT_SHADER, FRAGMENT]]) {
    const shader = gl.createShader(kind);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(gl.getProgramInfoLog(program));
  gl.useProgram(program);
  return program;
}

function axes({ azimuth, elevation }) {
  const [cosine, sine] = [Math.cos(azimuth), Math.sin(azimuth)];
  const [level, rise] = [Math.cos(elevation), Math.sin(elevation)];
  return {
    right: [cosine, sine, 0],
    up: [-sine * rise, cosine * rise, level],
    toward: [sine * level, -cosine * level, rise],
  };
}

function steer(view, redraw) {
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = ({ buttons, shiftKey, movementX, movementY }) => {
    if (!buttons) return;
    if (shiftKey || buttons > 1) {
      const { right, up } = axes(view);
      const step = view.distance / canvas.clientHeight;
      view.target = view.target.map((at, axis) => at + step * (movementY * up[axis] - movementX * right[axis]));
    } else {
      view.azimuth -= movementX / 200;
      view.elevation = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, view.elevation + movementY / 200));
    }
    redraw();
  };
  const zoom = (event) => {
    event.preventDefault();
    view.distance *= Math.exp(Math.max(-0.2, Math.min(0.2, event.deltaY / 600)));
    redraw();
  };
  canvas.addEventListener("wheel", zoom, { passive: false });
}

async function start() {
  const gl = canvas.getContext("webgl", { preserveDrawingBuffer: true });
  if (!gl) throw new Error("this browser has no WebGL. Write a .png instead");
  const program = compile(gl);
  const view = { ...scene.view };
  const xyz = new Float32Array(await unpack(scene.xyz));
  const buffers = { position: gl.createBuffer(), colour: gl.createBuffer() };
  let drawing = false;

  function upload(name, values, type) {
    const place = gl.getAttribLocation(program, name);
    gl.bindBuffer(gl.ARRAY_BUFFER, buffers[name]);
    gl.bufferData(gl.ARRAY_BUFFER, values, gl.STATIC_DRAW);
    gl.enableVertexAttribArray(place);
    gl.vertexAttribPointer(place, 3, type, type === gl.UNSIGNED_BYTE, 0, 0);
  }

  function draw() {
    drawing = false;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    gl.viewport(0, 0, canvas.width, canvas.height);
    const cut = element("cut").valueAsNumber;
    const closeness = Math.min(4, Math.max(1, Math.sqrt(scene.view.distance / view.distance)));
    const uniforms = {
      ...axes(view),
      target: view.target,
      range: [view.distance],
      aspect: [canvas.width / canvas.height],
      size: [element("size").valueAsNumber * closeness * devicePixelRatio],
      cut: [cut < scene.heights[1] - 1e-6 ? cut : 1e30],
    };
    for (const [name, values] of Object.entries(uniforms)) {
      gl[`uniform${values.length}fv`](gl.getUniformLocation(program, name), values);
    }
    gl.enable(gl.DEPTH_TEST);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.drawArrays(gl.POINTS, 0, xyz.length / 3);
  }

  function redraw() {
    if (!drawing) requestAnimationFrame(draw);
    drawing = true;
  }

  async function recolour() {
    const name = element("colouring").value;
    const rgb = new Uint8Array(await unpack(scene.colours[name]));
    if (name !== element("colouring").value) return; // a later choice has overtaken this one
    upload("colour", rgb, gl.UNSIGNED_BYTE);
    for (const legend of document.querySelectorAll("[data-legend]")) legend.hidden = legend.dataset.legend !== name;
    redraw();
  }

  upload("position", xyz, gl.FLOAT);
  await recolour();
  steer(view, redraw);
  element("colouring").onchange = recolour;
  element("size").oninput = element("cut").oninput = window.onresize = redraw;
  element("reset").onclick = () => {
    Object.assign(view, scene.view);
    redraw();
  };
  element("voxel").onclick = () => {
    Object.assign(view, scene.voxel);
    element("colouring").value = "neighbour";
    recolour();
  };
}

start().catch((error) => (element("status").textContent = `The cloud cannot be drawn: ${error.message}.`));
