#include "server/remote/s3_documents.h"

#include <curl/curl.h>

#include <algorithm>
#include <boost/property_tree/xml_parser.hpp>
#include <memory>
#include <sstream>

#include "common/location.h"

namespace stoker::remote {
namespace {

using Xml = boost::property_tree::ptree;

/// The parser recurses, and S3's documents are flat. So it gets only elements and text, which leave
/// no doubt about the depth. Empty if that is too great.
std::string elements_and_text(std::string_view xml) {
  constexpr int kMaxDepth = 64;
  std::string plain;
  for (int depth = 0; depth >= 0 && depth <= kMaxDepth;) {
    const std::size_t begin = xml.find('<');
    plain += xml.substr(0, begin);
    if (begin == xml.npos) return plain;
    xml.remove_prefix(begin);
    const bool is_text = xml.starts_with("<![CDATA[");
    const std::string_view ending = is_text ? "]]>" : xml.starts_with("<!--") ? "-->" : ">";
    const std::size_t end = xml.find(ending);
    if (end == xml.npos) break;
    const std::string_view tag = xml.substr(0, end + ending.size());
    xml.remove_prefix(tag.size());
    if (is_text) plain += tag;
    if (tag[1] == '!' || tag[1] == '?') continue;
    const bool is_closing = tag[1] == '/';
    const bool is_empty = !is_closing && tag.ends_with("/>");
    plain += tag.substr(0, tag.find_first_of(" \t\r\n/>", is_closing ? 2 : 1));
    plain += is_empty ? "/>" : ">";
    if (!is_empty) depth += is_closing ? -1 : 1;
  }
  return "";
}

/// Empty if it is not well-formed.
Xml parse_xml(const std::string& text) try {
  Xml document;
  std::istringstream stream(elements_and_text(text));
  read_xml(stream, document);
  return document;
} catch (const boost::property_tree::ptree_error&) {
  return {};
}

/// S3 writes a space as a plus.
std::string form_decoded(std::string text) {
  std::ranges::replace(text, '+', ' ');
  int size_bytes = 0;
  const std::unique_ptr<char, void (*)(void*)> decoded(
      curl_easy_unescape(nullptr, text.c_str(), static_cast<int>(text.size()), &size_bytes),
      curl_free);
  if (!decoded) throw std::bad_alloc();
  return {decoded.get(), static_cast<std::size_t>(size_bytes)};
}

}  // namespace

std::optional<ListingPage> read_listing_page(const std::string& xml) {
  const Xml document = parse_xml(xml);
  const auto result = document.get_child_optional("ListBucketResult");
  if (!result) return std::nullopt;
  const bool is_encoded = result->get("EncodingType", "") == "url";
  ListingPage page;
  for (const auto& [element, entry] : *result) {
    if (element != "Contents" && element != "CommonPrefixes") continue;
    const std::string name = entry.get(element == "Contents" ? "Key" : "Prefix", "");
    (element == "Contents" ? page.keys : page.prefixes)
        .push_back(is_encoded ? form_decoded(name) : name);
  }
  if (result->get("IsTruncated", "") != "true") return page;
  page.next_token = result->get("NextContinuationToken", "");
  return page.next_token.empty() ? std::nullopt : std::optional(page);
}

std::string error_word(const std::string& xml, const std::string& element) {
  constexpr std::size_t kMaxWordBytes = 64;
  const std::string word = parse_xml(xml).get("Error." + element, "");
  return word.size() <= kMaxWordBytes && percent_encoded(word) == word ? word : "";
}

}  // namespace stoker::remote
