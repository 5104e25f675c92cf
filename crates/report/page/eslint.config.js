import js from "@eslint/js";

const PARSES_MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "write"];

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the globals of the browser and of Node, and checks this.
      "no-undef": "off",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      eqeqeq: "error",
      "max-len": ["error", 120],
      "max-lines": ["error", 500],
      "max-lines-per-function": ["error", 40],
      "no-restricted-properties": ["error", ...PARSES_MARKUP.map((property) => ({ property, message: "Set text." }))],
    },
  },
  { files: ["page.js", "savings.js"], languageOptions: { sourceType: "script" } },
];
