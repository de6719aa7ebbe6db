#include "command/tokens.hpp"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace primlet::perf {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_tokens = 1'000'000;
constexpr std::size_t most_file_bytes = std::size_t{64} << 20;

/// Where the suites are installed.
fs::path data_folder() {
    std::error_code ignored;
    return fs::read_symlink("/proc/self/exe", ignored).parent_path() / PRIMLET_PERF_DATA_FROM_BIN;
}

std::string read_text(const fs::path& file, const token& request) {
    std::ifstream stream{file, std::ios::binary};
    if (!stream)
        request.blame(text("cannot read the batch file: ", std::strerror(errno)));
    std::string content;
    for (std::string block(1 << 16, '\0'); stream;) {
        stream.read(block.data(), static_cast<std::streamsize>(block.size()));
        content.append(block, 0, stream.gcount());
        if (content.size() > most_file_bytes)
            request.blame("the batch file is larger than 64 MiB");
    }
    if (content.find('\0') != std::string::npos)
        request.blame("the batch file holds NUL bytes, expected ASCII or UTF-8 text");
    return content.starts_with("\xEF\xBB\xBF") ? content.substr(3) : content;
}

std::vector<token> split_file(const std::string& content, const std::string& name) {
    std::vector<token> tokens;
    bool joining = false;
    int line_number = 0;
    for (std::size_t start = 0; start < content.size();) {
        const std::size_t end = std::min(content.find_first_of("\r\n", start), content.size());
        const std::string line = content.substr(start, end - start);
        start = end + (content.compare(end, 2, "\r\n") == 0 ? 2 : 1);
        ++line_number;

        std::istringstream words{line.substr(0, line.find('#'))};
        for (std::string word; words >> word;) {
            if (!joining)
                tokens.push_back({"", text(name, ':', line_number)});
            joining = word.ends_with('\\');
            tokens.back().word.append(word, 0, word.size() - (joining ? 1 : 0));
        }
    }
    std::erase_if(tokens, [](const token& piece) { return piece.word.empty(); });
    return tokens;
}

class batch_expander {
public:
    void add(const token& next) {
        if (++seen_ > most_tokens)
            next.blame("the batch files hold more than a million tokens");
        if (next.word.starts_with("--batch="))
            include(next);
        else
            tokens_.push_back(next);
    }

    std::vector<token> finish() { return std::move(tokens_); }

private:
    [[nodiscard]] fs::path locate(const token& request) const {
        const fs::path given = request.word.substr(std::strlen("--batch="));
        std::error_code ignored;
        for (const fs::path& folder :
             {fs::path{}, open_.empty() ? fs::path{} : open_.back().parent_path(), data_folder()})
            if (fs::exists(folder / given, ignored) && !fs::is_directory(folder / given, ignored))
                return folder / given;
        request.blame(fs::is_directory(given, ignored) ? "that is a folder, expected a batch file"
                                                       : "there is no such batch file");
    }

    void include(const token& request) {
        const fs::path file = locate(request);
        std::error_code ignored;
        const auto again =
            std::ranges::find_if(open_, [&](const fs::path& outer) { return fs::equivalent(outer, file, ignored); });
        if (again != open_.end()) {
            std::string chain;
            for (const fs::path& outer : std::span(again, open_.end()))
                chain += outer.string() + " -> ";
            request.blame(text("the batch files form a cycle: ", chain, file.string()));
        }
        open_.push_back(file);
        for (const token& inner : split_file(read_text(file, request), file.string()))
            add(inner);
        open_.pop_back();
    }

    std::vector<token> tokens_;
    std::vector<fs::path> open_;
    std::size_t seen_ = 0;
};

} // namespace

void token::blame(const std::string& cause) const {
    constexpr std::size_t longest_quote = 120;
    refuse(place, ": '", word.substr(0, longest_quote), word.size() > longest_quote ? "...': " : "': ", cause);
}

std::vector<token> read_tokens(std::span<const char* const> arguments) {
    batch_expander expander;
    // A pasted trace line ends in a comment.
    for (std::size_t index = 0; index < arguments.size() && arguments[index][0] != '#'; ++index)
        expander.add({arguments[index], text("argument ", index + 1)});
    return expander.finish();
}

} // namespace primlet::perf
