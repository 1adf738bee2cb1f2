// The slide viewer, on OpenSeadragon: tiles of the pyramid, with a map or mask as a translucent layer.

import { loadScript, preventAutomaticReload } from "./console.js";

const root = document.getElementById("slide-viewer");
const manifest = JSON.parse(root.dataset.manifest);
const controls = Object.fromEntries([...root.querySelectorAll("[data-control]")].map((e) => [e.dataset.control, e]));
const ZOOM_FACTORS = { "zoom-in": 2, "zoom-out": 0.5 };

await loadScript(root.dataset.library);
// OpenSeadragon adds an inline style, which the page's policy forbids, unless this element exists.
const styleMarker = document.createElementNS(null, "style"); // outside the HTML namespace, it is inert
styleMarker.setAttribute("data-openseadragon-mobile-css", "true");
document.head.append(styleMarker);
const viewer = OpenSeadragon({
  element: controls.canvas,
  drawer: "canvas",
  showNavigationControl: false,
  maxZoomPixelRatio: 4,
  imageLoaderLimit: 4,
  animationTime: 0.3,
});
viewer.canvas.ariaLabel = "Slide. Arrow keys pan; plus and minus zoom.";

const getSlide = () => manifest.slides[controls.slide.value];
const getLayer = () => getSlide().layers[controls.layer.value];

function showError() {
  controls.error.hidden = false;
}

/** World coordinates are fractions of the finest level's width. The thumbnail's grid is rounded up, so it is wider. */
function describeGridImage(url) {
  const { grid_width: gridWidth, width } = getSlide();
  return { tileSource: { type: "image", url, buildPyramid: false }, width: gridWidth / width };
}

function showSlide() {
  const { abstained, width, height, max_downsample: maxDownsample, tile_url: tileUrl, thumbnail_url: thumbnailUrl, layers } = getSlide();
  const maxLevel = Math.ceil(Math.log2(Math.max(width, height)));
  const getTileUrl = (level, column, row) => `${tileUrl}/${maxLevel - level}/${column}/${row}.jpg`;
  const minLevel = maxLevel - Math.log2(maxDownsample); // a coarser tile could need every pixel of the slide
  const pyramid = { width, height, tileSize: manifest.tile_px, minLevel, maxLevel, getTileUrl };
  controls.abstained.textContent = abstained ?? "";
  controls.layer.replaceChildren(...layers.map(({ title }, index) => new Option(title, index)), new Option("None", -1));
  controls.removed.hidden = Boolean(tileUrl);
  controls.error.hidden = true;
  viewer.open(tileUrl ? pyramid : describeGridImage(thumbnailUrl));
}

function showLayer() {
  const layer = getLayer();
  while (viewer.world.getItemCount() > 1) viewer.world.removeItem(viewer.world.getItemAt(1));
  controls.legend.textContent = layer?.legend ?? "";
  controls.regions.replaceChildren(...(layer?.regions ?? []).map(createRegionButton));
  if (!layer) return;
  viewer.addTiledImage({
    ...describeGridImage(layer.url),
    opacity: controls.opacity.valueAsNumber / 100,
    success: ({ item }) => layer !== getLayer() && viewer.world.removeItem(item),
    error: showError,
  });
}

function createRegionButton({ column, row, side }, index) {
  const bounds = new OpenSeadragon.Rect(column - side / 2, row - side / 2, 2 * side, 2 * side);
  const onclick = () => viewer.viewport.fitBounds(bounds.times(1 / getSlide().width));
  return Object.assign(document.createElement("button"), { type: "button", textContent: `Region ${index + 1}`, onclick });
}

viewer.addHandler("open", showLayer);
for (const event of ["open-failed", "tile-load-failed"]) viewer.addHandler(event, showError);
controls.slide.addEventListener("change", showSlide);
controls.layer.addEventListener("change", showLayer);
controls.opacity.addEventListener("input", () => {
  viewer.world.getItemAt(1)?.setOpacity(controls.opacity.valueAsNumber / 100);
});
for (const [name, factor] of Object.entries(ZOOM_FACTORS)) {
  controls[name].addEventListener("click", () => viewer.viewport.zoomBy(factor).applyConstraints());
}
controls.home.addEventListener("click", () => viewer.viewport.goHome());
for (const type of ["pointerdown", "keydown"]) root.addEventListener(type, preventAutomaticReload, true);
showSlide();
