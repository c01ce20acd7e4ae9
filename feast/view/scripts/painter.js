// The points, in WebGL.

const VERTEX = `
  attribute vec3 position, colour;
  attribute float shown;
  uniform vec3 target, right, up, toward;
  uniform vec2 focal;
  uniform float range, near, size;
  varying vec3 tint;
  void main() {
    vec3 offset = position - target;
    float depth = range - dot(offset, toward);
    // The far plane is at infinity.
    gl_Position = vec4(focal * vec2(dot(offset, right), dot(offset, up)), depth - 2.0 * near, depth);
    if (shown == 0.0) gl_Position = vec4(2, 2, 2, 1);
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

class Painter {
  constructor(canvas, count) {
    const gl = canvas.getContext("webgl", { preserveDrawingBuffer: true });
    if (!gl) throw new Error("this browser has no WebGL. Write a .png instead");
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
    gl.enable(gl.DEPTH_TEST);
    Object.assign(this, { canvas, count, gl, program, buffers: {} });
  }

  // One of the vertex shader's attributes, as floats or as bytes.
  upload(name, values) {
    const { gl } = this;
    const place = gl.getAttribLocation(this.program, name);
    const bytes = values instanceof Uint8Array;
    gl.bindBuffer(gl.ARRAY_BUFFER, (this.buffers[name] ??= gl.createBuffer()));
    gl.bufferData(gl.ARRAY_BUFFER, values, gl.STATIC_DRAW);
    gl.enableVertexAttribArray(place);
    gl.vertexAttribPointer(place, values.length / this.count, bytes ? gl.UNSIGNED_BYTE : gl.FLOAT, bytes, 0, 0);
  }

  draw({ target, right, up, toward, distance }, pointSize) {
    const { canvas, gl } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    gl.viewport(0, 0, width, height);
    const uniforms = {
      target,
      right,
      up,
      toward,
      focal: [(FOCAL * height) / width, FOCAL],
      range: [distance],
      near: [NEAR * distance],
      size: [pointSize * devicePixelRatio],
    };
    for (const [name, values] of Object.entries(uniforms)) {
      gl[`uniform${values.length}fv`](gl.getUniformLocation(this.program, name), values);
    }
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.drawArrays(gl.POINTS, 0, this.count);
  }
}
