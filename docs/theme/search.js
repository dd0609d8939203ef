// Give Quarto's search box an index that loads from disk, and a ranking that favours explanations.
// scripts/site/disk.py writes the index.

(() => {
  // A heading counts for most, and code and tables for least.
  const WEIGHTS = { section: 6, title: 2, prose: 4, rest: 1 };

  // Each further mention adds less than the last.
  function weigh(section, word) {
    let weight = 0;
    for (const field in WEIGHTS) {
      const mentions = section[field].match(word)?.length ?? 0;
      weight += (WEIGHTS[field] * mentions) / (mentions + 1);
    }
    return weight;
  }

  // The sections in which every word of the query begins a word, with the best first.
  function search(query, { limit }) {
    const terms = query.match(/[\p{L}\p{N}]+([-_.][\p{L}\p{N}]+)*/gu) ?? [];
    const words = terms.map((term) => new RegExp(`(?<![a-z])${term.replaceAll(".", "\\.")}`, "gi"));
    const score = (section) => words.reduce((total, word) => total * weigh(section, word), 1);
    return siteSections
      .map((section) => ({ section, score: words.length && score(section) }))
      .filter((found) => found.score > 0)
      .sort((a, b) => b.score - a.score)
      .slice(0, limit)
      .map(({ section }) => ({ item: { ...section, text: `${section.prose} ${section.rest}` } }));
  }

  let index;
  window.readSearchData = () =>
    (index ??= new Promise((resolve, reject) => {
      const script = document.createElement("script");
      script.src = offsetURL("search-index.js");
      script.onload = () => resolve({ search });
      script.onerror = reject;
      document.head.append(script);
    }));
})();
