#include "report/html/markup.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/svg.h"

namespace stagecoach {
namespace {

constexpr std::string_view kStyle = R"css(
* { box-sizing: border-box }
body { margin: 0; background: #f4f5f7; color: #1c2530; font: 15px/1.45 system-ui, "Liberation Sans", sans-serif }
main { display: grid; grid-template-columns: repeat(2, minmax(0, 1fr)); gap: 16px; max-width: 1232px; margin: auto;
  padding: 32px 24px; overflow-wrap: anywhere }
header, .wide, .tiles { grid-column: 1 / -1 }
h1 { margin: 0 0 4px; font-size: 28px; line-height: 1.2 }
h2 { margin: 0 auto 0 0; font-size: 16px }
p { margin: 0 0 8px; color: #566270 }
section, .tiles div { padding: 16px 20px; background: #fff; border: 1px solid #dfe3e8; border-radius: 10px;
  break-inside: avoid }
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(170px, 1fr)); gap: 16px }
.tiles b { display: block; font-size: 26px }
small, th, .title span { color: #566270; font-size: 13px; font-weight: normal }
.title { display: flex; flex-wrap: wrap; align-items: baseline; gap: 2px 16px; margin-bottom: 10px }
.title i { display: inline-block; width: 10px; height: 10px; margin-right: 6px; border-radius: 3px }
.chart { display: block; width: 100%; font-size: 12px; fill: #566270 }
.grid { stroke: #e4e8ee; shape-rendering: crispEdges }
polyline { fill: none; stroke-width: 1.8; stroke-linejoin: round }
polygon { opacity: .25; stroke-linejoin: round }
circle { stroke: #fff }
.rows { max-height: 330px; overflow: auto }
table { width: 100%; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: 4px 20px 4px 0; text-align: left; white-space: nowrap }
th { position: sticky; top: 0; background: #fff }
td { border-top: 1px solid #eef0f3 }
td.bar { width: 50%; min-width: 140px; padding-right: 0 }
.bar svg { display: block; width: 100%; height: 14px; border-radius: 3px }
pre { margin: 0 0 12px; padding: 14px 16px; background: #1c2530; color: #eef2f6; border-radius: 8px;
  font: 13px/1.5 ui-monospace, "DejaVu Sans Mono", monospace; white-space: pre-wrap; user-select: all }
@media (max-width: 800px) { section { grid-column: 1 / -1 } }
@media print { .rows { max-height: none } * { print-color-adjust: exact } }
)css";

std::string rectangle(double from, double to, std::string_view colour) {
  return fmt::format(R"(<rect x="{:.1f}%" width="{:.1f}%" height="14" fill="{}"/>)", 100 * from, 100 * (to - from),
                     colour);
}

}  // namespace

std::string page_start(std::string_view title, double refresh_seconds) {
  const std::string refresh =
      refresh_seconds > 0 ? fmt::format("<meta http-equiv=\"refresh\" content=\"{}\">\n", refresh_seconds) : "";
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
{}<style>{}</style>
</head>
<body>
<main>
)",
                     refresh + element("title", title), kStyle);
}

std::string element(std::string_view tag, std::string_view text) {
  return fmt::format("<{0}>{1}</{0}>", tag, escaped(text));
}

std::string tile(std::string_view name, std::string_view value, std::string_view detail) {
  return fmt::format("<div>{}{}{}</div>\n", element("small", name), element("b", value), element("small", detail));
}

std::string card(std::string_view title, std::string_view keys_html, std::string_view body_html, bool wide) {
  return fmt::format("<section{}>\n<div class=\"title\">{}{}</div>\n{}</section>\n", wide ? R"( class="wide")" : "",
                     element("h2", title), keys_html, body_html);
}

std::string key(std::string_view name, std::string_view colour) {
  return fmt::format(R"(<span><i style="background:{}"></i>{}</span>)", colour, escaped(name));
}

std::string table(std::initializer_list<std::string_view> headings, std::string_view rows_html) {
  std::string html;
  for (const std::string_view heading : headings) html += element("th", heading);
  return fmt::format("<div class=\"rows\"><table>\n<tr>{}</tr>\n{}</table></div>\n", html, rows_html);
}

std::string row(std::initializer_list<std::string> cells, std::string_view last_cell_html) {
  std::string html;
  for (const std::string& cell : cells) html += element("td", cell);
  return fmt::format("<tr>{}{}</tr>\n", html, last_cell_html);
}

std::string bar(std::initializer_list<BarPart> parts, std::optional<double> mark) {
  constexpr double kMarkWidth = 0.004;
  std::string svg = rectangle(0, 1, kTrack);
  double from = 0;
  for (const auto& [share, colour] : parts) {
    const double to = std::min(1.0, from + share);
    svg += rectangle(from, to, colour);
    from = to;
  }
  if (mark) {
    const double end = std::clamp(*mark, kMarkWidth, 1.0);
    svg += rectangle(end - kMarkWidth, end, kInk);
  }
  return fmt::format(R"(<td class="bar"><svg aria-hidden="true">{}</svg></td>)", svg);
}

}  // namespace stagecoach
