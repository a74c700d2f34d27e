#include "data/containers/workbook/xml_part.h"

#include <expat.h>

#include "base/error.h"
#include "base/units.h"

namespace stagecoach {
namespace {

constexpr char kAfterNamespace = '\n';

std::string_view local_name(std::string_view name) { return name.substr(name.rfind(kAfterNamespace) + 1); }

}  // namespace

std::string_view XmlAttributes::operator[](std::string_view name) const {
  for (const char* const* pair = pairs; *pair != nullptr; pair += 2) {
    if (local_name(pair[0]) == name) return pair[1];
  }
  return {};
}

template <typename Handle>
void XmlPart::handle(void* self, const Handle& event) {
  auto& part = *static_cast<XmlPart*>(self);
  if (part.fault_) return;
  part.bytes_since_event_ = 0;
  try {
    event(part);
  } catch (...) {
    part.fault_ = std::current_exception();
    XML_StopParser(part.parser_.get(), XML_FALSE);
  }
}

XmlPart::XmlPart(ZipFile& zip, std::string name)
    : zip_(zip),
      name_(std::move(name)),
      bytes_(zip, name_),
      parser_(XML_ParserCreateNS(nullptr, kAfterNamespace), XML_ParserFree) {
  if (!parser_) throw std::bad_alloc();
  XML_SetUserData(parser_.get(), this);
  XML_SetStartElementHandler(parser_.get(), [](void* self, const char* element, const char** attributes) {
    handle(self, [&](XmlPart& part) {
      if (++part.depth_ > kMostDepth) part.refuse(fmt::format("is nested deeper than the limit of {}", kMostDepth));
      part.start(local_name(element), {attributes});
    });
  });
  XML_SetEndElementHandler(parser_.get(), [](void* self, const char* element) {
    handle(self, [&](XmlPart& part) {
      --part.depth_;
      part.end(local_name(element));
    });
  });
  XML_SetCharacterDataHandler(parser_.get(), [](void* self, const char* piece, int bytes) {
    handle(self, [&](XmlPart& part) { part.text({piece, static_cast<size_t>(bytes)}); });
  });
  // The format forbids one, and its entities could swell.
  XML_SetStartDoctypeDeclHandler(parser_.get(), [](void* self, const char*, const char*, const char*, int) {
    handle(self, [](XmlPart& part) { part.refuse("has a document type declaration"); });
  });
}

bool XmlPart::parse() {
  constexpr int kBlockBytes = 64 * kKiB;
  for (;;) {
    XML_ParsingStatus state{};
    XML_GetParsingStatus(parser_.get(), &state);
    if (state.parsing == XML_FINISHED) return false;
    XML_Status status = XML_STATUS_OK;
    if (state.parsing == XML_SUSPENDED) {
      status = XML_ResumeParser(parser_.get());
    } else {
      auto* block = static_cast<char*>(XML_GetBuffer(parser_.get(), kBlockBytes));
      if (!block) throw std::bad_alloc();
      const size_t count = bytes_.read({block, kBlockBytes});
      bytes_since_event_ += count;
      if (bytes_since_event_ > kMostTagBytes) refuse("has a tag over the limit of " + format_bytes(kMostTagBytes));
      status = XML_ParseBuffer(parser_.get(), static_cast<int>(count), count == 0 ? XML_TRUE : XML_FALSE);
    }
    if (fault_) std::rethrow_exception(fault_);
    if (status == XML_STATUS_SUSPENDED) return true;
    if (status == XML_STATUS_ERROR) {
      refuse(fmt::format("is not valid XML ({})", XML_ErrorString(XML_GetErrorCode(parser_.get()))));
    }
  }
}

void XmlPart::pause() { XML_StopParser(parser_.get(), XML_TRUE); }

void XmlPart::refuse(std::string_view problem) const { zip_.refuse(fmt::format("its part {:.60} {}", name_, problem)); }

}  // namespace stagecoach
