import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target", ".fuzz/target"] },
  js.configs.recommended,
  { files: ["src/**/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
];
