#include "command/tokens.hpp"

#include "command/batch_file.hpp"
#include "drivers/driver.hpp"

#include <algorithm>
#include <filesystem>
#include <map>

namespace primlet::perf {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view batch_option = "--batch=";
constexpr std::size_t remembered_folders = 8;

/// Where the suites are installed.
const fs::path& data_folder() {
    std::error_code ignored;
    static const fs::path folder =
        fs::read_symlink("/proc/self/exe", ignored).parent_path() / PRIMLET_PERF_DATA_FROM_BIN;
    return folder;
}

/// What a file gave, so that it is read once however often it is included.
struct expansion {
    std::size_t begin = 0; ///< In the list of all tokens.
    std::size_t end = 0;
    std::size_t words = 0;
    std::size_t bytes = 0;
    std::size_t nesting = 0;
    bool is_open = true;
};

class batch_expander {
public:
    token_list read(std::span<const char* const> arguments) {
        token_source& line = *list_.sources.emplace_back(std::make_unique<token_source>());
        // A pasted trace line ends in a comment.
        for (std::size_t index = 0; index < arguments.size() && arguments[index][0] != '#'; ++index)
            line.tokens.push_back({arguments[index], nullptr, static_cast<std::int64_t>(index + 1)});
        expand(line);
        return std::move(list_);
    }

private:
    /// Returns how deeply files are nested below this source.
    std::size_t expand(const token_source& source) {
        std::size_t nesting = 0;
        std::map<std::string_view, const expansion*> included; // This spares the search for a file that is named again.
        for (const token& next : source.tokens) {
            count(next, next.words(), next.word.size());
            if (!next.word.starts_with(batch_option)) {
                list_.in_order.push_back(&next);
                continue;
            }
            const expansion*& file = included[next.word];
            if (file == nullptr)
                file = &include(next);
            else
                repeat(next, *file);
            nesting = std::max(nesting, file->nesting);
        }
        return nesting;
    }

    void count(const token& at, std::size_t words, std::size_t bytes) {
        words_ += words;
        bytes_ += bytes;
        if (words_ > bounds::expanded_tokens)
            at.blame(text("the batch files expand to more than ", bounds::expanded_tokens, " tokens"));
        if (bytes_ > bounds::expanded_bytes)
            at.blame(text("the batch files expand to more than ", bounds::expanded_bytes >> 20, " MiB"));
    }

    void require_room_below(const token& request, std::size_t nesting) const {
        if (open_.size() + nesting > bounds::nesting)
            request.blame(text("the batch files are nested more than ", bounds::nesting, " deep"));
    }

    [[nodiscard]] fs::path locate(const token& request) const {
        const fs::path given = request.word.substr(batch_option.size());
        std::error_code ignored;
        const auto holds_it = [&](const fs::path& folder) {
            const fs::file_status found = fs::status(folder / given, ignored);
            return fs::exists(found) && !fs::is_directory(found);
        };
        for (const fs::path& folder :
             {fs::path{}, open_.empty() ? fs::path{} : open_.back().first.parent_path(), data_folder()})
            if (holds_it(folder))
                return folder / given;
        if (const auto folder = std::ranges::find_if(earlier_folders_, holds_it); folder != earlier_folders_.end())
            return *folder / given;
        request.blame(fs::is_directory(given, ignored) ? "that is a folder, expected a batch file"
                                                       : "there is no such batch file");
    }

    /// benchdnn looks for a file beside those that it has read before.
    void remember_folder(const fs::path& folder) {
        std::erase(earlier_folders_, folder);
        earlier_folders_.push_front(folder);
        earlier_folders_.resize(std::min(earlier_folders_.size(), remembered_folders));
    }

    const expansion& include(const token& request) {
        if (++searches_ > bounds::files)
            request.blame(text("the command names more than ", bounds::files, " batch files"));
        const fs::path file = locate(request);
        remember_folder(file.parent_path());
        // A link to a file is another file, since what it includes is searched beside the link.
        const auto [entry, is_new] =
            files_.try_emplace((fs::canonical(fs::absolute(file).parent_path()) / file.filename()).string());
        expansion& whole = entry->second;
        if (!is_new) {
            whole.is_open ? refuse_cycle(request, file, whole) : repeat(request, whole);
            return whole;
        }

        require_room_below(request, 1);
        token_source& source = *list_.sources.emplace_back(read_batch_file(file.string(), request, left_));
        const expansion before{.begin = list_.in_order.size(), .words = words_, .bytes = bytes_};
        open_.emplace_back(file, &whole);
        const std::size_t nesting = expand(source) + 1;
        open_.pop_back();
        return whole = {before.begin, list_.in_order.size(), words_ - before.words, bytes_ - before.bytes, nesting,
                        false};
    }

    void repeat(const token& request, const expansion& whole) {
        require_room_below(request, whole.nesting);
        count(request, whole.words, whole.bytes);
        for (std::size_t index = whole.begin; index < whole.end; ++index)
            list_.in_order.push_back(list_.in_order[index]);
    }

    [[noreturn]] void refuse_cycle(const token& request, const fs::path& file, const expansion& whole) const {
        std::string chain;
        for (const auto& [outer, its] : open_)
            if (its == &whole || !chain.empty())
                chain += outer.string() + " -> ";
        request.blame(text("the batch files form a cycle: ", chain, file.string()));
    }

    token_list list_;
    allowance left_;
    std::map<std::string, expansion> files_;
    std::vector<std::pair<fs::path, const expansion*>> open_;
    std::deque<fs::path> earlier_folders_;
    std::size_t searches_ = 0;
    std::size_t words_ = 0;
    std::size_t bytes_ = 0;
};

} // namespace

void token::blame(std::string_view part, const std::string& cause) const {
    constexpr std::size_t longest_quote = 120;
    refuse(file != nullptr ? *file + ':' : "argument ", line, ": '", part.substr(0, longest_quote),
           part.size() > longest_quote ? "...': " : "': ", cause);
}

std::string token::command() const try { return command_for(word); } catch (const usage_error& error) {
    blame(error.what());
}

std::size_t token::words() const { return tally ? std::ranges::count(word, ' ') + 1 : 1; }

token_list read_tokens(std::span<const char* const> arguments) { return batch_expander{}.read(arguments); }

} // namespace primlet::perf
