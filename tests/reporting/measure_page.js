// What a reader would trip over in the report, measured in the browser.
() => {
  const all = (selector) => [...document.querySelectorAll(selector)];

  const luminance = (colour) => {
    const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = colour.match(/[\d.]+/g).map((part) => linear(part / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const background = luminance(getComputedStyle(document.body).backgroundColor);
  const contrast = (colour) => {
    const own = luminance(colour);
    return (Math.max(own, background) + 0.05) / (Math.min(own, background) + 0.05);
  };
  const colours = [
    ...all(".figure text").map((label) => getComputedStyle(label).fill),
    ...all("p, td, dd, small").map((text) => getComputedStyle(text).color),
  ];

  const brokenWords = [];
  for (const cell of all("th, td")) {
    const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
      for (const word of texts.currentNode.data.matchAll(/(?<!\S)[\w.]{2,12}(?!\S)/g)) {
        const range = new Range();
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (range.getClientRects().length > 1) brokenWords.push(word[0]);
      }
    }
  }

  const pageWidth = document.documentElement.scrollWidth;
  return {
    pageWidth,
    narrowestPlot: Math.min(...all(".figure").map((figure) => figure._fullLayout._size.w)),
    lowestContrast: Math.min(...colours.map(contrast)),
    isDark: background < 0.5,
    brokenWords,
    hiddenBoxes: all(".box").filter((box) => box.getBoundingClientRect().right > pageWidth).length,
  };
}
