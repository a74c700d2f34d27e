#pragma once

#include <exception>

#include "data/containers/workbook/zip_file.h"

struct XML_ParserStruct;

namespace stagecoach {

/// An element's attributes, by their names without a namespace.
struct XmlAttributes {
  const char* const* pairs;

  /// Empty if it is absent.
  std::string_view operator[](std::string_view name) const;
};

/// Streams the XML of a workbook's part to a subclass. Names come without their namespace.
class XmlPart {
 public:
  static constexpr size_t kMostTagBytes = kMiB;
  static constexpr size_t kMostDepth = 128;

  XmlPart(ZipFile& zip, std::string name);
  virtual ~XmlPart() = default;

  /// Goes on until a handler calls `pause`. False if the part ends first.
  bool parse();

 protected:
  virtual void start(std::string_view name, XmlAttributes attributes) = 0;
  virtual void end(std::string_view /*name*/) {}
  virtual void text(std::string_view /*piece*/) {}

  void pause();
  ZipFile& zip() const { return zip_; }
  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  /// No exception may pass through the parser.
  template <typename Handle>
  static void handle(void* self, const Handle& event);

  ZipFile& zip_;
  std::string name_;
  ZipPart bytes_;
  std::unique_ptr<XML_ParserStruct, void (*)(XML_ParserStruct*)> parser_;
  std::exception_ptr fault_;
  size_t depth_ = 0;
  size_t bytes_since_event_ = 0;
};

}  // namespace stagecoach
