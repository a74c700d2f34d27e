#pragma once

#include <vector>

#include "data/containers/workbook/xml_part.h"

namespace stagecoach {

/// Collects the text of one string or cell from its XML: all its runs, without any phonetic guide.
class CellText {
 public:
  explicit CellText(size_t most_bytes) : most_bytes_(most_bytes) {}

  void start(std::string_view name);
  void end(std::string_view name);
  /// False if that takes it over the limit.
  bool add(std::string_view piece);
  /// With its _xHHHH_ escapes undone. The next text starts empty.
  std::string take();

 private:
  size_t most_bytes_;
  std::string text_;
  bool in_text_ = false;
  bool in_guide_ = false;
};

/// The table of strings that cells refer to. It is read only as far as it is needed, and kept on disk.
class SharedStrings final : private XmlPart {
 public:
  SharedStrings(ZipFile& zip, std::string part, size_t most_bytes)
      : XmlPart(zip, std::move(part)), current_(most_bytes) {}

  std::string at(size_t index);

 private:
  void start(std::string_view name, XmlAttributes /*attributes*/) override { current_.start(name); }
  void end(std::string_view name) override;
  void text(std::string_view piece) override;

  CellText current_;
  /// The earlier strings end to end, and a `Range` for each.
  File stored_text_ = File::temporary();
  File stored_places_ = File::temporary();
  size_t stored_count_ = 0;
  size_t stored_bytes_ = 0;
  /// The same for the later ones.
  std::string recent_text_;
  std::vector<Range> recent_places_;
};

}  // namespace stagecoach
