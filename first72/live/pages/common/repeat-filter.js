// Drops repeated input, which would act on whatever replaced the target of the first.

/** Ignore the repeats of a held Enter key, and every click on a button but the first of a double click or tap. */
export function ignoreRepeatedInput() {
  const cancelEvent = (event) => {
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("keydown", (event) => event.key === "Enter" && event.repeat && cancelEvent(event), true);
  addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && cancelEvent(event), true);
}
