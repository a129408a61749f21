#pragma once

// Listings are kept in the user's cache folder, one file for each root. They only save time: what
// goes wrong with one is logged, and each class in it is checked before it is used.

#include <string>

#include "server/dataset/folder_scan.h"

namespace stoker {

/// Empty if there is none that is whole and of this version.
Tree load_listing(const std::string& root);
/// Replaces the file in one step, so that concurrent jobs see the old one or the new one.
void save_listing(const std::string& root, const Tree& tree);

}  // namespace stoker
