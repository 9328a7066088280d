// Scales down a picture that is too large for a plan.

const SCALED_PIXELS = 16e6; // the largest canvas that every phone can draw
const JPEG_QUALITY = 0.9;

/** A file that the browser cannot read is returned unchanged, so that the device can say what is wrong. */
export async function withinLimits(file, limits) {
  const image = new Image();
  image.src = URL.createObjectURL(file);
  await new Promise((resolve) => (image.onload = image.onerror = resolve));
  URL.revokeObjectURL(image.src);
  const [width, height] = [image.naturalWidth, image.naturalHeight];
  const fits = width * height <= limits.pixels && Math.max(width, height) <= limits.side_px && file.size <= limits.bytes;
  if (fits || !width) return file;
  const factor = Math.min(1, Math.sqrt(SCALED_PIXELS / (width * height)), limits.side_px / Math.max(width, height));
  const canvas = Object.assign(document.createElement("canvas"), { width: width * factor, height: height * factor });
  const pen = Object.assign(canvas.getContext("2d"), { fillStyle: "#fff", imageSmoothingQuality: "high" });
  pen.fillRect(0, 0, canvas.width, canvas.height); // a JPEG has no transparency
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", JPEG_QUALITY));
}
