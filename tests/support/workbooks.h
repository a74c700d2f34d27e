#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <map>

#include "base/strings.h"

namespace stagecoach::test {

using Table = std::vector<std::vector<std::string>>;
/// Of a ZIP file, by their names.
using Parts = std::map<std::string, std::string>;

inline std::string zipped(const Parts& parts, const char* compression = "deflate") {
  std::string bytes;
  const std::unique_ptr<archive, int (*)(archive*)> zip(archive_write_new(), archive_write_free);
  archive_write_set_format_zip(zip.get());
  archive_write_set_format_option(zip.get(), "zip", "compression", compression);
  archive_write_set_bytes_in_last_block(zip.get(), 1);
  const auto append = [](archive*, void* into, const void* block, size_t count) {
    static_cast<std::string*>(into)->append(static_cast<const char*>(block), count);
    return static_cast<la_ssize_t>(count);
  };
  archive_write_open(zip.get(), &bytes, nullptr, append, nullptr);
  for (const auto& [name, contents] : parts) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(), archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_filetype(entry.get(), AE_IFREG);
    archive_write_header(zip.get(), entry.get());
    archive_write_data(zip.get(), contents.data(), contents.size());
  }
  archive_write_close(zip.get());
  return bytes;
}

/// The least that a workbook has. A sheet is its name and the XML of its rows, and `strings` is a run of <si>.
inline Parts workbook_parts(const std::vector<std::pair<std::string, std::string>>& sheets,
                            std::string_view strings = "") {
  const auto relation = [](std::string_view kind, const std::string& part) {
    return fmt::format(R"(<Relationship Id="{1}" Type="kinds/{0}" Target="{1}"/>)", kind, part);
  };
  Parts parts{{"_rels/.rels", "<Relationships>" + relation("officeDocument", "xl/book.xml") + "</Relationships>"},
              {"xl/strings.xml", fmt::format("<sst>{}</sst>", strings)}};
  std::string relations = relation("sharedStrings", "strings.xml");
  std::string listed;
  for (const auto& [name, rows] : sheets) {
    parts["xl/" + name] = "<worksheet><sheetData>" + rows + "</sheetData></worksheet>";
    relations += relation("worksheet", name);
    listed += fmt::format(R"(<sheet name="{0}" r:id="{0}"/>)", name);
  }
  parts["xl/_rels/book.xml.rels"] = "<Relationships>" + relations + "</Relationships>";
  parts["xl/book.xml"] = R"(<workbook xmlns:r="r"><sheets>)" + listed + "</sheets></workbook>";
  return parts;
}

/// Each cell holds its own text, unless there are `shared` strings to add it to.
inline std::string rows_xml(const Table& table, std::vector<std::string>* shared = nullptr) {
  std::string xml;
  for (const std::vector<std::string>& row : table) {
    xml += "<row>";
    for (const std::string& cell : row) {
      const std::string text = "<t>" + replace_all(replace_all(cell, "&", "&amp;"), "<", "&lt;") + "</t>";
      xml += shared ? fmt::format(R"(<c t="s"><v>{}</v></c>)", shared->size())
                    : R"(<c t="inlineStr"><is>)" + text + "</is></c>";
      if (shared) shared->push_back("<si>" + text + "</si>");
    }
    xml += "</row>";
  }
  return xml;
}

inline std::string workbook_of(const Table& table, bool shares_strings) {
  std::vector<std::string> strings;
  const std::string rows = rows_xml(table, shares_strings ? &strings : nullptr);
  return zipped(workbook_parts({{"Rows", rows}}, join(strings, "")));
}

}  // namespace stagecoach::test
