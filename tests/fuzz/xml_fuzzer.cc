// An input is read as each kind of answer from S3.

#include <cstdint>
#include <cstdlib>

#include "server/remote/s3_documents.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string xml(data, data + size);
  stoker::remote::read_listing_page(xml);
  // It goes into messages and host names.
  const std::string word = stoker::remote::error_word(xml, "Code");
  if (word.find_first_of(" \n/<@") != std::string::npos) std::abort();
  return 0;
}
