// What Quarto's pages lack on a phone, by keyboard and in a screen reader. Reports have it too.

(() => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const make = (tag, properties, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  };

  function addSkipLink(main) {
    main.tabIndex = -1;
    const link = make("a", { href: `#${main.id}`, className: "skip-link" }, "Skip to the text");
    document.body.prepend(link);
  }

  // The margin's list of contents is hidden on a phone, so a folded one follows the title.
  function addContents() {
    const links = all("#TOC > ul > li > a").map((link) =>
      make("li", {}, make("a", { href: link.hash }, link.textContent)),
    );
    if (links.length) {
      const parts = [make("summary", {}, "On this page"), make("ul", {}, ...links)];
      const contents = make("details", { id: "contents-folded" }, ...parts);
      document.querySelector("#title-block-header").after(contents);
    }
  }

  // A figure opens over the page, no smaller than it was drawn, and scrolls there.
  function enlargeFigures(main) {
    const close = make("button", { className: "btn btn-primary" }, "Close");
    const view = make("div", { tabIndex: 0 });
    const dialog = make("dialog", { id: "enlarged", ariaLabel: "Enlarged figure" }, close, view);
    dialog.onclick = () => dialog.close();
    document.body.append(dialog);
    for (const image of all("img:not(a img)", main)) {
      const button = make("button", { className: "enlarge", title: "Enlarge" });
      image.replaceWith(button);
      button.append(image);
      button.onclick = () => {
        const large = make("img", { src: image.src, alt: image.alt });
        large.style.minWidth = `${image.getAttribute("width") ?? 0}px`;
        view.replaceChildren(large);
        dialog.showModal();
      };
    }
  }

  // A box that is too wide can be scrolled by keyboard, and shows when there is more to see.
  function markScrolling(main) {
    const mark = (box) => {
      const hidden = box.scrollWidth - box.clientWidth;
      box.classList.toggle("more-to-right", hidden - box.scrollLeft > 2);
      if (hidden > 0) box.tabIndex = 0;
      else box.removeAttribute("tabindex");
    };
    // A mark may change the box's height, which has to wait until the observer has finished.
    const resized = new ResizeObserver((changes) =>
      requestAnimationFrame(() => changes.forEach(({ target }) => mark(target))),
    );
    const boxes = all(".math.display, math[display=block], table, div.sourceCode, pre", main);
    for (const box of boxes.filter((box) => getComputedStyle(box).overflowX === "auto")) {
      box.addEventListener("scroll", () => mark(box));
      document.fonts.addEventListener("loadingdone", () => mark(box));
      resized.observe(box);
    }
  }

  // Quarto folds callouts and the menu's sections with elements that only a mouse can press.
  function makeFoldsButtons() {
    for (const fold of all(".callout-header[data-bs-toggle], .sidebar-item-text[data-bs-toggle]")) {
      Object.assign(fold, { role: "button", tabIndex: 0, ariaLabel: null });
      fold.onkeydown = (event) => {
        if (event.key === "Enter" || event.key === " ") {
          event.preventDefault();
          fold.click();
        }
      };
    }
  }

  // A blank heading is read out by the name of the frame's column, which is its id.
  function nameBlankHeadings(main) {
    for (const blank of all("th:empty", main)) {
      blank.append(make("span", { className: "visually-hidden" }, blank.id || "Row"));
    }
  }

  function labelParts() {
    const labels = {
      ".quarto-secondary-nav": { ariaLabel: "Menu" },
      "#quarto-sidebar": { ariaLabel: "Pages" },
      "#quarto-search-results": { role: "region", ariaLabel: "Search results" },
      "#TOC": { ariaLabel: "On this page" },
      ".page-navigation": { ariaLabel: "Previous and next" },
      ".modal-title": { ariaLevel: "2" },
      ".btn-close": { ariaLabel: "Close" },
      // These only repeat a button.
      ".sidebar-item-toggle, #quarto-sidebar-glass": { ariaHidden: "true" },
      ".quarto-secondary-nav a[role=navigation]": { ariaHidden: "true" },
    };
    for (const [selector, properties] of Object.entries(labels)) {
      all(selector).forEach((part) => Object.assign(part, properties));
    }
  }

  addEventListener("DOMContentLoaded", () => {
    const main = document.querySelector("main");
    addSkipLink(main);
    addContents();
    enlargeFigures(main);
    markScrolling(main);
    makeFoldsButtons();
    nameBlankHeadings(main);
    labelParts();
  });
})();
