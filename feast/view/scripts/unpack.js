// The arrays that scene.py packs.

const TYPES = { uint8: Uint8Array, uint16: Uint16Array, float32: Float32Array, float64: Float64Array };

async function unpack({ type, rows, data }) {
  const text = atob(data);
  const deflated = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) deflated[at] = text.charCodeAt(at);
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const bytes = new Uint8Array(planes.length);
  const width = planes.length / rows;
  for (let plane = 0; plane < width; plane++) {
    for (let row = 0; row < rows; row++) bytes[row * width + plane] = planes[plane * rows + row];
  }
  return new TYPES[type](bytes.buffer);
}

// All but the colours, which are unpacked when they are chosen.
async function unpackCloud(scene) {
  const cloud = { count: scene.xyz.rows, xyz: await unpack(scene.xyz), coordinates: [], categories: {} };
  cloud.confidence = scene.confidence && (await unpack(scene.confidence));
  for (const { decimals, values } of scene.coordinates) {
    cloud.coordinates.push({ decimals, values: await unpack(values) });
  }
  for (const [name, { names, places }] of Object.entries(scene.categories)) {
    cloud.categories[name] = { names, places: await unpack(places) };
  }
  return cloud;
}
