// One line of a list of photos or pins, which opens that photo.
import { loadImage } from "../common/api.js";
import { createElement } from "../common/dom.js";
import { formatCount, formatProbability } from "../common/format.js";
import { coordinatorKey } from "./client.js";
import { openPhoto } from "./navigation.js";

export const PHOTO_STATUS_LABELS = {
  waiting: "Waiting",
  estimated: "Estimate only",
  pinned: "Pinned",
  given_up: "Given up",
  irrelevant: "Irrelevant",
  withdrawn: "Withdrawn",
  known: "For measuring",
  merged: "Merged copy",
};
const PIN_STATUS_LABELS = { confirmed: "Confirmed", verified: "Placed by hand", geotagged: "Pinned by GPS" };

/** Return the label of a photo's or a pin's `status`. A released pin is labelled by its `p_within`. */
export const formatStatus = ({ status, p_within }) =>
  PHOTO_STATUS_LABELS[status] ?? PIN_STATUS_LABELS[status] ?? (p_within == null ? "Pinned" : `${formatProbability(p_within)} sure`);

/** Return the URL of the rendition `size` of `image`, or null if `image` is not stored on this server. */
export const getRenditionUrl = (image, size) => (image?.startsWith("/") ? `${image}?size=${size}` : null);

const thumbnailObserver = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    thumbnailObserver.unobserve(target);
    loadImage(coordinatorKey, target.dataset.url).then((image) => target.append(image), () => {});
  }
}, { rootMargin: "200px" });

/** Return a button for `row`, which is a photo of the list or a pin. */
export function createPhotoRow(row) {
  const thumbnail = createElement("span", { className: "thumbnail" });
  if (row.image) {
    thumbnail.dataset.url = getRenditionUrl(row.image, "thumbnail") ?? row.image;
    thumbnailObserver.observe(thumbnail);
  }
  const facts = [formatStatus(row), row.duplicate_count && formatCount(row.duplicate_count, "copy", "copies"), row.text && row.photo];
  const urgentLabel = row.priority > 1 && createElement("span", { className: "urgent" }, "Urgent · ");
  const description = createElement(
    "span",
    {},
    createElement("span", { dir: "auto" }, row.text || row.photo),
    createElement("small", {}, urgentLabel, facts.filter(Boolean).join(" · ")),
  );
  return createElement("button", { className: "photo-row", onclick: () => openPhoto(row.photo) }, thumbnail, description);
}
