// The parts of libstdc++ that are newer than manylinux's, and those that break if a process has two copies.
#include <charconv>
#include <condition_variable>
#include <filesystem>
#include <format>
#include <future>
#include <iomanip>
#include <iostream>
#include <locale>
#include <regex>
#include <sstream>
#include <thread>

void throw_plain();
void throw_filesystem();
void throw_stream();

static struct Early {
  Early() { std::cout << "early " << 1.5 << "\n"; }
} early;

struct Thousands : std::numpunct<char> {
  char do_thousands_sep() const override { return '_'; }
  std::string do_grouping() const override { return "\3"; }
};

template <class Error> static void catches(void (*thrower)(), const char *name) {
  try {
    thrower();
  } catch (const Error &) {
    std::cout << "caught " << name << "\n";
  }
}

extern "C" void run() {
  std::cout << std::regex_replace("a12b", std::regex("[[:digit:]]+"), "-") << "\n";

  std::locale grouped(std::locale::classic(), new Thousands);
  std::stringstream text;
  text.imbue(grouped);
  text << 1234567 << " " << std::fixed << std::setprecision(2) << 2.5;
  std::cout << text.str() << " " << std::use_facet<std::ctype<char>>(grouped).toupper('x') << "\n";
  std::locale::global(grouped);
  std::cout << std::format("{:L} {:>6.2f}", 7654321, 3.14159) << "\n";
  std::locale::global(std::locale::classic());

  char digits[32] = {};
  double number = 0;
  std::from_chars(digits, std::to_chars(digits, digits + 31, 0.1).ptr, number);
  std::cout << digits << " " << number << " " << (std::filesystem::path("a/b") / "../c").lexically_normal() << "\n";

  std::mutex mutex;
  std::condition_variable changed;
  std::exception_ptr error;
  std::unique_lock held(mutex);
  std::thread worker([&] {
    std::lock_guard also_held(mutex);
    try {
      throw_plain();
    } catch (...) {
      error = std::current_exception();
    }
    changed.notify_one();
  });
  changed.wait(held, [&] { return bool(error); });
  held.unlock();
  worker.join();
  try {
    std::rethrow_exception(error);
  } catch (const std::logic_error &caught) {
    std::cout << caught.what() << " " << std::async([] { return 7; }).get() << "\n";
  }

  catches<std::filesystem::filesystem_error>(throw_filesystem, "filesystem");
  catches<std::exception>(throw_stream, "stream");
  std::cout << std::flush;
}
