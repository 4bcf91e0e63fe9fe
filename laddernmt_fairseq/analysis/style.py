"""The report's style sheet."""

STYLE = """
* { box-sizing: border-box }
body { margin: 0; font: 15px/1.5 system-ui, sans-serif; color: #26303a; background: #f3f5f7 }
header, main { max-width: 1120px; margin: auto; padding: 0 16px }
header { padding-top: 28px }
h1 { margin: 0; font-size: 28px }
h2 { margin: 0 0 8px; font-size: 20px }
h3, figcaption { margin: 22px 0 4px; font-size: 15px; font-weight: 600 }
p { max-width: 64em; margin: 6px 0; color: #4a5561 }
nav { display: flex; flex-wrap: wrap; gap: 4px 20px; margin: 14px 0 }
a { color: #1d649e; text-decoration: none }
a:hover { text-decoration: underline }
section { margin: 16px 0; padding: 22px 24px; background: white; border: 1px solid #dfe4e9; border-radius: 8px }
figure { margin: 0; break-inside: avoid }
img { display: block; width: 100%; min-width: 680px }
.wide { margin: 12px 0; overflow-x: auto }
table { width: 100%; border-collapse: collapse; font-size: 14px }
th, td { padding: 4px 10px; text-align: left; vertical-align: top }
thead th { vertical-align: bottom; font-size: 13px; color: #5b6773; border-bottom: 1.5px solid #9aa3ad }
tbody { border-bottom: 1px solid #e4e8ec }
tbody th { min-width: 11em; font-weight: 600 }
tbody th, figcaption, .example td { overflow-wrap: anywhere }
td.label { white-space: nowrap }
.number { text-align: right; font-variant-numeric: tabular-nums }
.run { display: flex; align-items: baseline }
.badge { flex: none; min-width: 20px; margin-right: 6px; border-radius: 10px; font-size: 12px;
  line-height: 20px; text-align: center; color: white; background: #26303a }
details { margin: 8px 0; border: 1px solid #e4e8ec; border-radius: 6px }
summary { padding: 8px 12px; cursor: pointer; background: #f8fafb }
details .wide { margin: 0; padding: 0 6px 6px }
.example td.label:last-child { width: 62%; min-width: 22em; white-space: normal }
.example td.label:not(:last-child), small { color: #5b6773 }
mark { padding: 0 2px; border-radius: 3px; background: #ffe9a8 }
del { color: #b23a4b }
@media (max-width: 600px) { section { padding: 16px 12px } }
"""
