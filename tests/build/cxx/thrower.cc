// What one library throws, for another to catch.
#include <filesystem>
#include <fstream>
#include <stdexcept>

void throw_plain() { throw std::out_of_range("plain"); }

void throw_filesystem() { (void)std::filesystem::file_size("/no/such/file"); }

void throw_stream() {
  std::ifstream file;
  file.exceptions(std::ios::failbit);
  file.open("/no/such/file");
}
