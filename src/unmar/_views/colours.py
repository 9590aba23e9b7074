"""The colours that figures and reports share."""

BLUE, RED, GREY, ORANGE = "#2563a8", "#c8372d", "#8a8f98", "#e08a1e"
INK, PURPLE, GAP = "#39424f", "#7b52ab", "#d9dce1"
