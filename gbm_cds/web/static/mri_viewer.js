// The MRI viewer, on NiiVue. The server resamples labels and earlier scans to the displayed sequence's RAS grid, so
// both panes share voxel indices.

import { loadScript, postAction, preventAutomaticReload } from "./console.js";

const root = document.getElementById("mri-viewer");
const manifest = JSON.parse(root.dataset.manifest);
const controls = Object.fromEntries([...root.querySelectorAll("[data-control]")].map((e) => [e.dataset.control, e]));
const regionToggles = [...root.querySelectorAll("[data-region]")];
const SLICE_TYPES = { axial: 0, coronal: 1, sagittal: 2, all: 3 };
const [ABNORMAL, CORE, ENHANCING, CAVITY] = [1, 2, 3, 4];
const ARROW_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
// By slice type: the voxel axes toward the screen's right and top, and through the slices.
const VIEW_AXES = [[0, 1, 2], [0, 2, 1], [1, 2, 0]];

const panes = {};
let savedLabels = null;
let pendingTask = Promise.resolve();

const getSequence = () => manifest.sequences.find(({ name }) => name === controls.sequence.value);
const getSliceType = () => SLICE_TYPES[controls.plane.value] % 3;
const getVoxel = () => Array.from(panes.current.frac2vox(panes.current.scene.crosshairPos));
const getVisiblePanes = () => Object.values(panes).filter((pane) => pane.volumes.length && pane.canvas.offsetWidth);
const isEditing = () => Boolean(controls.brush?.open);

/** Run `task` after the tasks before it, so that a slow response cannot replace a later selection. */
function enqueueTask(task) {
  root.ariaBusy = "true";
  const current = (pendingTask = pendingTask
    .then(async () => {
      controls.error.hidden = true;
      await task();
    })
    .catch((error) => {
      controls.error.textContent = `The images can't be shown. ${error.message}`;
      controls.error.hidden = false;
    })
    .finally(() => {
      if (current !== pendingTask) return;
      root.ariaBusy = "false";
      performance.mark("viewer-idle"); // read by benchmarks/viewer.py
    }));
}

async function createPane(name) {
  const { contrast, crosshair, pan } = niivue.DRAG_MODE;
  const pane = new niivue.Niivue({
    isRadiologicalConvention: true,
    sagittalNoseLeft: true,
    isNearestInterpolation: false,
    multiplanarShowRender: niivue.SHOW_RENDER.NEVER,
    sliceType: SLICE_TYPES[controls.plane.value],
    mouseEventConfig: { leftButton: { primary: crosshair, withShift: pan }, rightButton: contrast, centerButton: pan },
    crosshairColor: [0.4, 0.8, 1, 0.5],
    crosshairWidth: 0.4,
    crosshairWidthUnit: "mm",
    crosshairGap: 30,
    fontColor: [0.9, 0.9, 0.9, 1],
    dragAndDropEnabled: false,
    scrollRequiresFocus: true,
    viewModeHotKey: "",
    loadingText: "",
    logLevel: "error",
    maxDrawUndoBitmaps: 32,
  });
  const canvas = root.querySelector(`[data-pane=${name}] canvas`);
  canvas.addEventListener("keydown", handleKey);
  await pane.attachToCanvas(canvas, false);
  pane.drawOpacity = 0.12;
  pane.drawRimOpacity = 1;
  pane.onLocationChange = () => synchronizePanes(pane);
  pane.onDrawingChanged = (action) => ["draw", "undo"].includes(action) && constrainEdits();
  return pane;
}

async function fetchChecked(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

async function fetchVolume(url) {
  const response = await fetchChecked(url);
  return niivue.NVImage.loadFromUrl({ url: "volume.nii", name: "volume.nii", buffer: await response.arrayBuffer() });
}

/** A pane is hidden while it loads, so that its caption never describes other images. */
async function loadPane(name, source, caption) {
  const figure = root.querySelector(`[data-pane=${name}]`);
  figure.classList.remove("loaded");
  const [image, labels, pane] = await Promise.all([
    fetchVolume(source.image_url),
    source.labels_url && fetchVolume(source.labels_url),
    panes[name] ?? createPane(name).then((created) => (panes[name] = created)),
  ]);
  pane.closeDrawing();
  if (pane.volumes.length) pane.removeVolume(pane.volumes[0]);
  pane.defaultWindow = [image.cal_min, image.cal_max];
  pane.drawLut = createRegionLut();
  setVolumeWindow(pane, image);
  pane.addVolume(image);
  if (labels) pane.loadDrawing(labels);
  figure.querySelector("figcaption").textContent = caption;
  figure.classList.add("loaded");
  return pane;
}

async function showSequence() {
  const position = panes.current?.volumes.length && panes.current.frac2mm(panes.current.scene.crosshairPos, 0, true);
  const sequence = getSequence();
  root.querySelector("[data-pane=earlier]").classList.remove("loaded");
  const pane = await loadPane("current", sequence, `${manifest.study_date ?? "No date"} · ${sequence.caption}`);
  controls.preview?.remove();
  savedLabels = pane.drawBitmap?.slice();
  moveToPosition(position || (manifest.start_position && convertToRas(manifest.start_position)));
  configureBrush();
  await showEarlierScan();
}

async function showEarlierScan() {
  const scan = manifest.earlier_scans.find(({ study_uid }) => study_uid === controls.earlier?.value);
  root.querySelector("[data-pane=earlier]").hidden = !scan;
  root.querySelector("[data-pane=earlier]").classList.remove("loaded");
  if (!scan) return;
  scan.sequences ??= await (await fetchChecked(scan.sequences_url)).json();
  const source = scan.sequences.find(({ name }) => name === getSequence().name);
  await loadPane("earlier", source, `${scan.title} · ${source.caption}`);
  synchronizePanes(panes.current);
}

function synchronizePanes(source) {
  for (const pane of getVisiblePanes().filter((pane) => pane !== source)) {
    pane.scene.crosshairPos = Float32Array.from(source.scene.crosshairPos);
    pane.scene.pan2Dxyzmm = Float32Array.from(source.scene.pan2Dxyzmm);
    pane.drawScene();
  }
  if (!panes.current.volumes.length) return;
  const axis = VIEW_AXES[getSliceType()][2];
  controls.slice.max = panes.current.volumes[0].dimsRAS[axis + 1];
  controls.slice.value = getVoxel()[axis] + 1;
  controls.position.textContent = `${controls.slice.value} of ${controls.slice.max}`;
}

function convertToRas([left, posterior, superior]) {
  return [-left, -posterior, superior];
}

function moveToPosition(positionMm) {
  const pane = panes.current;
  const fractions = positionMm ? pane.mm2frac(positionMm, 0, true) : [0.5, 0.5, 0.5];
  moveToVoxel(Array.from(pane.frac2vox(fractions)));
}

function moveToVoxel(voxel) {
  const pane = panes.current;
  const clamped = voxel.map((index, axis) => Math.min(Math.max(index, 0), pane.volumes[0].dimsRAS[axis + 1] - 1));
  pane.scene.crosshairPos = pane.vox2frac(clamped);
  pane.drawScene();
  synchronizePanes(pane);
}

/** Zoom about the crosshair, so that it stays in view. */
function applyZoom() {
  const pane = panes.current;
  const zoom = controls.zoom.valueAsNumber;
  const pan = Array.from(pane.frac2mm(pane.scene.crosshairPos).slice(0, 3), (position) => (1 - zoom) * position);
  pane.setPan2Dxyzmm([...pan, zoom]);
  synchronizePanes(pane);
}

function createRegionLut() {
  const lut = new Uint8ClampedArray(256 * 4);
  for (const [index, { label, colour }] of manifest.regions.entries()) {
    lut.set([...colour, regionToggles[index].checked ? 255 : 0], label * 4);
  }
  return { lut, labels: [] };
}

function applyRegionToggles() {
  for (const pane of getVisiblePanes()) {
    pane.drawLut = createRegionLut();
    pane.refreshColormaps();
    pane.drawScene();
  }
}

/** The sliders are percentages of each volume's default window, since MR intensities have no common scale. */
function setVolumeWindow(pane, volume) {
  const [low, high] = pane.defaultWindow;
  const level = low + ((high - low) * controls.level.valueAsNumber) / 100;
  const width = ((high - low) * controls.window.valueAsNumber) / 100;
  [volume.cal_min, volume.cal_max] = [level - width / 2, level + width / 2];
}

function applyWindow() {
  for (const pane of getVisiblePanes()) {
    setVolumeWindow(pane, pane.volumes[0]);
    pane.updateGLVolume();
  }
}

function applyPlane() {
  for (const pane of Object.values(panes)) pane.setSliceType(SLICE_TYPES[controls.plane.value]);
  synchronizePanes(panes.current);
}

function handleKey(event) {
  if (!panes.current?.volumes.length) return;
  const [horizontal, vertical, normal] = VIEW_AXES[getSliceType()];
  const voxel = getVoxel();
  if (event.key in ARROW_STEPS) {
    // Voxel indices increase toward the patient's right and front, which are both on the screen's left.
    voxel[horizontal] -= ARROW_STEPS[event.key][0];
    voxel[vertical] += ARROW_STEPS[event.key][1];
  } else if (event.key === "PageUp" || event.key === "PageDown") {
    voxel[normal] += event.key === "PageUp" ? 1 : -1;
  } else if (event.key === " " && isEditing() && panes.current.opts.drawingEnabled) {
    paintAtVoxel(voxel);
  } else {
    return;
  }
  event.preventDefault();
  moveToVoxel(voxel);
}

function paintAtVoxel(voxel) {
  const pane = panes.current;
  pane.drawPenAxCorSag = getSliceType();
  pane.drawPt(...voxel, pane.opts.penValue);
  pane.drawPenAxCorSag = -1;
  pane.drawAddUndoBitmap();
  constrainEdits();
}

/** Show what will be saved: a region that is measured on another sequence stays as it was. */
function constrainEdits() {
  const labels = panes.current.drawBitmap;
  const editable = getSequence().editable_labels;
  const [canEditWhole, canEditCore, canEditCavity] = [ABNORMAL, CORE, CAVITY].map((label) => editable.includes(label));
  const isCore = (label) => label === CORE || label === ENHANCING;
  for (let index = 0; index < labels.length; index++) {
    const saved = savedLabels[index];
    if (labels[index] === saved) continue;
    if (!canEditCore && isCore(saved) && labels[index] === ABNORMAL) labels[index] = saved;
    if (labels[index] === 0 && !(saved === CAVITY ? canEditCavity : canEditWhole)) {
      labels[index] = isCore(saved) ? ABNORMAL : saved;
    }
  }
  panes.current.refreshDrawing(true);
}

function configureBrush() {
  if (!controls.brush) return;
  const pane = panes.current;
  const { editable_labels: editable } = getSequence();
  // The edits are sent as voxel indices, which needs NiiVue's voxel order to be the server's.
  const canEdit = editable.length > 0 && Boolean(savedLabels) && `${pane.volumes[0].permRAS}` === "1,2,3";
  for (const option of controls.pen.options) option.disabled = option.value !== "0" && !editable.includes(+option.value);
  if (controls.pen.selectedOptions[0].disabled) controls.pen.value = 0;
  controls.tools.disabled = !canEdit;
  controls.unavailable.hidden = canEdit;
  pane.opts.penSize = controls.size.valueAsNumber;
  pane.setPenValue(+controls.pen.value, controls.fill.checked);
  pane.setDrawingEnabled(isEditing() && canEdit);
}

/** Return the edited voxels as runs of [first index, length, label]. */
function encodeEdits() {
  const labels = panes.current?.drawBitmap;
  const runs = [];
  for (let index = 0; savedLabels && index < labels?.length; index++) {
    if (labels[index] === savedLabels[index]) continue;
    const last = runs.at(-1);
    if (last && last[0] + last[1] === index && last[2] === labels[index]) last[1]++;
    else runs.push([index, 1, labels[index]]);
  }
  return runs;
}

async function saveEdits() {
  const body = { measurement_key: manifest.measurement_key, sequence: getSequence().name, runs: encodeEdits() };
  // measurement_key guards this action, so that an unrelated HL7 message does not discard the drawing.
  if (await postAction(controls.save.dataset.url, body, controls.brush, null)) savedLabels = null;
}

function addControlListeners() {
  const listen = (name, type, task) => controls[name]?.addEventListener(type, () => enqueueTask(task));
  let displayedSequence = controls.sequence.value;
  controls.sequence.addEventListener("change", () => {
    if (encodeEdits().length && !confirm("Discard the unsaved correction?")) {
      controls.sequence.value = displayedSequence;
      return;
    }
    displayedSequence = controls.sequence.value;
    enqueueTask(showSequence);
  });
  controls.slice.addEventListener("input", () => {
    const index = controls.slice.valueAsNumber - 1;
    enqueueTask(() => moveToVoxel(getVoxel().with(VIEW_AXES[getSliceType()][2], index)));
  });
  listen("earlier", "change", showEarlierScan);
  listen("plane", "change", applyPlane);
  listen("zoom", "input", applyZoom);
  for (const name of ["window", "level"]) listen(name, "input", applyWindow);
  for (const toggle of regionToggles) toggle.addEventListener("change", () => enqueueTask(applyRegionToggles));
  for (const name of ["pen", "size", "fill"]) listen(name, "change", configureBrush);
  listen("brush", "toggle", () => {
    for (const toggle of regionToggles) toggle.checked ||= isEditing(); // a hidden region could be erased unseen
    applyRegionToggles();
    configureBrush();
  });
  listen("undo", "click", () => panes.current.drawUndo());
  listen("save", "click", saveEdits);
  for (const button of root.querySelectorAll("[data-centre]")) {
    button.addEventListener("click", () =>
      enqueueTask(() => {
        moveToPosition(convertToRas(JSON.parse(button.dataset.centre)));
        applyZoom();
      }),
    );
  }
  for (const type of ["pointerdown", "keydown"]) root.addEventListener(type, preventAutomaticReload);
  addEventListener("beforeunload", (event) => encodeEdits().length && event.preventDefault());
}

addControlListeners();
enqueueTask(async () => {
  await loadScript(root.dataset.library);
  await showSequence();
});
