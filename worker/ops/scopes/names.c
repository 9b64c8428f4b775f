#include "worker/ops/scopes/names.h"

#include "common/alloc/alloc.h"
#include "common/base/digest.h"
#include "common/base/name.h"
#include "common/base/utf8.h"

#include <limits.h>
#include <sys/param.h>

#define PLAIN ALPHANUMERIC "._-"
#define NAMELESS "attachment"

enum {
    MAX_PLAIN_BYTES = 128,
    READABLE_BYTES = 32,
    DIGEST_DIGITS = 32,
    MAX_EXTENSION_BYTES = 16,
};

char *scope_folder_name(struct slice text)
{
    AUTO_FREE char *start = alloc_copy(text.data, MIN(text.size, MAX_PLAIN_BYTES));
    bool is_plain = text.size > 0 && text.size <= MAX_PLAIN_BYTES;
    for (size_t i = 0; i < MIN(text.size, MAX_PLAIN_BYTES); i++) {
        if (!start[i] || !strchr(i == 0 ? ALPHANUMERIC "_" : PLAIN, start[i])) {
            start[i] = '_';
            is_plain = false;
        }
    }
    if (is_plain)
        return TAKE_PTR(start);
    char digest[SHA256_TEXT_SIZE];
    sha256_text(text, digest);
    return alloc_printf("%.*s~%.*s", READABLE_BYTES, start, DIGEST_DIGITS, digest);
}

static bool is_separator(char byte)
{
    return byte == '/' || byte == '\\';
}

static struct slice last_part(struct slice path)
{
    size_t end = path.size;
    while (end > 0 && is_separator(path.data[end - 1]))
        end--;
    size_t start = end;
    while (start > 0 && !is_separator(path.data[start - 1]))
        start--;
    return (struct slice){path.data + start, end - start};
}

char *scope_file_name(struct slice name)
{
    struct slice part = last_part(name);
    AUTO_FREE char *safe = alloc_copy(part.data, part.size);
    for (size_t i = 0; i < part.size; i++)
        if ((unsigned char)safe[i] < ' ' || safe[i] == '\x7f' || (i == 0 && safe[i] == '-'))
            safe[i] = '_';
    if (safe[strspn(safe, ". ")] == '\0')
        return alloc_string(NAMELESS);
    if (part.size <= NAME_MAX)
        return TAKE_PTR(safe);

    const char *dot = strrchr(safe, '.'), *extension = dot && strlen(dot) <= MAX_EXTENSION_BYTES ? dot : "";
    struct slice stem = utf8_head(slice_of(safe), NAME_MAX - strlen(extension));
    return alloc_printf("%.*s%s", (int)stem.size, stem.data, extension);
}

const char *scope_media_type(const char *name)
{
    static const struct {
        const char *extensions, *type;
    } types[] = {
        {".txt.log.text.ini.cfg.conf.rst.", "text/plain"},
        {".csv.", "text/csv"},
        {".tsv.", "text/tab-separated-values"},
        {".md.markdown.", "text/markdown"},
        {".html.htm.", "text/html"},
        {".css.", "text/css"},
        {".js.mjs.cjs.", "text/javascript"},
        {".py.", "text/x-python"},
        {".c.h.cpp.java.go.rs.ts.sh.sql.tex.", "text/plain"},
        {".ics.", "text/calendar"},
        {".json.", "application/json"},
        {".jsonl.ndjson.", "application/x-ndjson"},
        {".ipynb.", "application/x-ipynb+json"},
        {".xml.", "application/xml"},
        {".yaml.yml.", "application/yaml"},
        {".toml.", "application/toml"},
        {".pdf.", "application/pdf"},
        {".rtf.", "application/rtf"},
        {".epub.", "application/epub+zip"},
        {".zip.", "application/zip"},
        {".gz.tgz.", "application/gzip"},
        {".bz2.", "application/x-bzip2"},
        {".xz.", "application/x-xz"},
        {".zst.", "application/zstd"},
        {".tar.", "application/x-tar"},
        {".wasm.", "application/wasm"},
        {".parquet.", "application/vnd.apache.parquet"},
        {".sqlite.sqlite3.", "application/vnd.sqlite3"},
        {".doc.", "application/msword"},
        {".xls.", "application/vnd.ms-excel"},
        {".ppt.", "application/vnd.ms-powerpoint"},
        {".docx.", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"},
        {".xlsx.", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"},
        {".pptx.", "application/vnd.openxmlformats-officedocument.presentationml.presentation"},
        {".png.", "image/png"},
        {".jpg.jpeg.", "image/jpeg"},
        {".gif.", "image/gif"},
        {".webp.", "image/webp"},
        {".svg.", "image/svg+xml"},
        {".bmp.", "image/bmp"},
        {".tif.tiff.", "image/tiff"},
        {".mp3.", "audio/mpeg"},
        {".wav.", "audio/wav"},
        {".ogg.", "audio/ogg"},
        {".flac.", "audio/flac"},
        {".mp4.", "video/mp4"},
        {".webm.", "video/webm"},
        {".mov.", "video/quicktime"},
    };
    const char *dot = strrchr(name, '.');
    AUTO_FREE char *wanted = alloc_printf("%s.", dot ? dot : ".");
    for (size_t i = 0; i < LENGTH_OF(types); i++)
        if (strcasestr(types[i].extensions, wanted))
            return types[i].type;
    return "application/octet-stream";
}
