import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target", ".fuzz/target"] },
  js.configs.recommended,
  {
    files: ["src/**/*.js"],
    languageOptions: { sourceType: "script" },
    // The page's scripts share one scope. ESLint sees a file at a time, so it is tsc that finds undefined names.
    rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local" }] },
  },
  { files: ["**/*.mjs"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
