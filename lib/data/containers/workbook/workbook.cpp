#include "data/containers/workbook/workbook.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"

namespace stagecoach {
namespace {

constexpr size_t kMergedRangeBytes = 64;

using ElementVisitor = FunctionRef<void(std::string_view parent, std::string_view name, XmlAttributes)>;

class ElementList final : public XmlPart {
 public:
  ElementList(ZipFile& zip, std::string part, ElementVisitor visit) : XmlPart(zip, std::move(part)), visit_(visit) {}

 private:
  void start(std::string_view name, XmlAttributes attributes) override {
    visit_(open_.back(), name, attributes);
    open_.emplace_back(name);
  }
  void end(std::string_view /*name*/) override { open_.pop_back(); }

  ElementVisitor visit_;
  std::vector<std::string> open_{""};
};

void require_few(const ZipFile& zip, size_t listed) {
  if (listed <= Workbook::kMostListed) return;
  zip.refuse(fmt::format("it lists more than the limit of {} sheets, styles or parts", Workbook::kMostListed));
}

struct Relation {
  /// Such as "worksheet".
  std::string kind;
  std::string part;
};

/// By their ids. The file's own are those of the part with no name.
std::map<std::string, Relation> relations_of(ZipFile& zip, const fs::path& part) {
  std::map<std::string, Relation> relations;
  const auto add = [&](std::string_view /*parent*/, std::string_view name, XmlAttributes attributes) {
    if (name != "Relationship") return;
    const std::string_view type = attributes["Type"];
    relations[std::string(attributes["Id"])] = {
        std::string(type.substr(type.rfind('/') + 1)),
        (part.parent_path() / attributes["Target"]).lexically_normal().relative_path()};
    require_few(zip, relations.size());
  };
  ElementList(zip, part.parent_path() / "_rels" / (part.filename().string() + ".rels"), add).parse();
  return relations;
}

/// Empty if there is none.
std::string part_of_kind(const std::map<std::string, Relation>& relations, std::string_view kind) {
  const auto found = std::ranges::find_if(relations, [&](const auto& entry) { return entry.second.kind == kind; });
  return found == relations.end() ? "" : found->second.part;
}

}  // namespace

CellPlace CellPlace::of(std::string_view reference) {
  const size_t letters = std::min(reference.find_first_of("0123456789"), reference.size());
  CellPlace place{.row = parse_count(reference.substr(letters)).value_or(0)};
  for (const char letter : reference.substr(0, std::min<size_t>(letters, 4))) {
    place.column = 26 * place.column + static_cast<size_t>(letter & 0x1f);
  }
  return place;
}

Workbook::Workbook(const fs::path& path, size_t most_text_bytes) : zip_(path) {
  const std::string main_part = part_of_kind(relations_of(zip_, ""), "officeDocument");
  const std::map<std::string, Relation> relations = relations_of(zip_, main_part);
  const auto take = [&](std::string_view parent, std::string_view name, XmlAttributes attributes) {
    const auto is_set = [&](const char* flag) { return attributes[flag] == "1" || attributes[flag] == "true"; };
    if (parent == "workbook" && name == "workbookPr") counts_from_1904_ = is_set("date1904");
    if (name == "calcPr") awaits_calculation_ = is_set("fullCalcOnLoad");
    const auto relation = name == "sheet" ? relations.find(std::string(attributes["id"])) : relations.end();
    if (relation == relations.end() || relation->second.kind != "worksheet") return;
    const std::string_view state = attributes["state"];
    zip_.count(relation->second.part.size());
    sheets_.push_back({std::string(attributes["name"]), relation->second.part, !state.empty() && state != "visible"});
    require_few(zip_, sheets_.size());
  };
  ElementList(zip_, main_part, take).parse();
  if (sheets_.empty()) zip_.refuse("it has no sheet");
  if (const std::string part = part_of_kind(relations, "styles"); !part.empty()) read_styles(part);
  if (const std::string part = part_of_kind(relations, "sharedStrings"); !part.empty()) {
    strings_.emplace(zip_, part, most_text_bytes);
  }
}

void Workbook::read_styles(const std::string& part) {
  const auto take = [&](std::string_view parent, std::string_view name, XmlAttributes attributes) {
    const size_t id = parse_count(attributes["numFmtId"]).value_or(0);
    if (parent == "numFmts" && name == "numFmt") formats_.insert_or_assign(id, NumberFormat(attributes["formatCode"]));
    if (parent == "cellXfs" && name == "xf") {
      styles_.push_back(id);
      formats_.try_emplace(id, NumberFormat::built_in_code(id));
    }
    require_few(zip_, styles_.size() + formats_.size());
  };
  ElementList(zip_, part, take).parse();
}

const NumberFormat& Workbook::format_of(size_t style) const {
  static const NumberFormat kGeneral("General");
  return style < styles_.size() ? formats_.at(styles_[style]) : kGeneral;
}

size_t Workbook::last_row_of(const std::string& part, CellPlace place) {
  const bool is_new = !merged_.contains(part);
  std::map<CellPlace, size_t>& ranges = merged_[part];
  const auto take = [&](std::string_view /*parent*/, std::string_view name, XmlAttributes attributes) {
    if (name != "mergeCell") return;
    const std::vector<std::string_view> corners = split(attributes["ref"], ':');
    zip_.count(kMergedRangeBytes);
    if (corners.size() == 2) ranges[CellPlace::of(corners[0])] = CellPlace::of(corners[1]).row;
  };
  if (is_new) ElementList(zip_, part, take).parse();
  const auto after = ranges.upper_bound(place);
  const bool in_column = after != ranges.begin() && std::prev(after)->first.column == place.column;
  return std::max(place.row, in_column ? std::prev(after)->second : 0);
}

std::string Workbook::shared_string(size_t index) {
  if (!strings_) zip_.refuse("it lacks the texts that its cells refer to");
  return strings_->at(index);
}

}  // namespace stagecoach
