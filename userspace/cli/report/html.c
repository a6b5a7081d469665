/* A report as one page, which has no script and no link, and loads nothing. */
#include <sha2.h>

#include "base/base64.h"
#include "base/cleanup.h"
#include "cli/report/chart.h"
#include "cli/report/format.h"
#include "cli/report/markup.h"

#define MAX_BYTES (8 << 20)

/* In base64, as a Content-Security-Policy wants it. */
static void print_style_hash(FILE *out)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA2_CTX hash;

    SHA256Init(&hash);
    SHA256Update(&hash, (const uint8_t *)markup_style, strlen(markup_style));
    SHA256Final(digest, &hash);

    AUTO_FREE char *text = base64_encode(digest, sizeof(digest));
    fputs(text, out);
}

static void print_start(FILE *out, const char *words, const char *name)
{
    fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
          "base-uri 'none'; form-action 'none'; style-src 'sha256-",
          out);
    print_style_hash(out);
    fprintf(out,
            "'\">\n<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<meta name=\"format-detection\" content=\"telephone=no, email=no, address=no\">\n"
            "<title>%s%s",
            words, name ? " " : "");
    markup_text(out, name ?: "");
    fprintf(out, "</title>\n<style>%s</style>\n</head>\n<body>\n<main>\n", markup_style);
}

static void print_end(FILE *out)
{
    fputs("</main>\n<footer>Made by egressctl " EGRESSCTL_VERSION " from its audit trail. Bytes "
          "are payload, with no packet headers, and 1 kB is 1,000 bytes.</footer>\n"
          "</body>\n</html>\n",
          out);
}

static void print_value(FILE *out, const struct cell *cell)
{
    static const char *const tags[][2] = {
        [CELL_WORDS] = {"", ""},
        [CELL_NUMBER] = {"", ""},
        [CELL_NAME] = {"<code>", "</code>"},
        [CELL_RULE] = {"<code class=\"rule\">", "</code>"},
        [CELL_NOTE] = {"<bdi>", "</bdi>"},
    };
    const char *list = cell->text;

    for (char *item; (item = cell_next_item(&list)); free(item)) {
        fputs(tags[cell->kind][0], out);
        markup_text(out, item);
        fputs(tags[cell->kind][1], out);
        fputs(!list ? "" : cell->kind == CELL_RULE ? " " : ", ", out);
    }
}

static void print_heading(FILE *out, int level, const char *words, const char *name)
{
    if (level == 1)
        print_start(out, words, name);
    fprintf(out, "<h%d%s>%s%s", level, name ? " class=\"sandbox\"" : "", words, name ? " " : "");
    print_value(out, &(struct cell){.kind = CELL_NAME, .text = (char *)name});
    fprintf(out, "</h%d>\n", level);
}

static void print_paragraph(FILE *out, const char *words)
{
    fputs("<p>", out);
    markup_text(out, words);
    fputs("</p>\n", out);
}

static void print_term(FILE *out, const struct cell *cell, const char *colon)
{
    fprintf(out, "<div%s><dt>%s%s</dt> <dd>", cell->is_alarming ? " class=\"alarming\"" : "",
            cell->title, colon);
    print_value(out, cell);
    fputs("</dd></div>", out);
}

static void print_terms(FILE *out, const char *class, const struct cell *cells, size_t count)
{
    fprintf(out, "<dl class=\"%s\">", class);
    for (size_t i = 0; i < count; i++)
        print_term(out, &cells[i], "");
    fputs("</dl>\n", out);
}

static void print_facts(FILE *out, const struct cell *cells, size_t count)
{
    print_terms(out, "facts", cells, count);
}

static void print_figures(FILE *out, const struct cell *cells, size_t count)
{
    print_terms(out, "figures", cells, count);
}

static void print_warnings(FILE *out, const char *words, const struct cell *cells, size_t count)
{
    fprintf(out, "<div class=\"warning\" role=\"note\"><strong>%s</strong><ul>\n", words);
    for (size_t i = 0; i < count; i++) {
        fputs("<li>", out);
        markup_text(out, cells[i].title);
        fputc(' ', out);
        print_value(out, &cells[i]);
        fputs("</li>\n", out);
    }
    fputs("</ul></div>\n", out);
}

static void print_details(FILE *out, const struct cell *row, size_t count)
{
    bool is_open = false;

    for (const struct cell *cell = row; cell < row + count; cell++) {
        if (cell->place != PLACE_DETAIL || !cell->text)
            continue;
        fputs(TAKE(is_open, true) ? "" : "<dl>", out);
        print_term(out, cell, ":");
    }
    fputs(is_open ? "</dl>" : "", out);
}

static const char *class_of(const struct cell *cell)
{
    if (cell->place == PLACE_MAIN)
        return "main";
    if (cell->kind == CELL_NUMBER)
        return "number";
    return cell->kind == CELL_WORDS ? "words" : "side";
}

static void print_row(FILE *out, const struct cell *row, size_t count)
{
    fputs("<tr>", out);
    for (const struct cell *cell = row; cell < row + count; cell++) {
        if (cell->place == PLACE_DETAIL)
            continue;
        fprintf(out, "<td class=\"%s\"", class_of(cell));
        if (cell->place != PLACE_MAIN && cell->kind != CELL_WORDS)
            fprintf(out, " data-title=\"%s\"", cell->title);
        fputc('>', out);
        print_value(out, cell);
        if (cell->place == PLACE_MAIN)
            print_details(out, row, count);
        fputs("</td>", out);
    }
    fputs("</tr>\n", out);
}

static void print_table(FILE *out, const struct table *table)
{
    fputs("<table>\n<thead><tr>", out);
    for (const struct cell *cell = table->cells; cell < table_row(table, 1); cell++)
        if (cell->place != PLACE_DETAIL)
            fprintf(out, "<th scope=\"col\" class=\"%s\">%s</th>", class_of(cell), cell->title);
    fputs("</tr></thead>\n<tbody>\n", out);
    for (size_t i = 0; i < table->row_count; i++)
        print_row(out, table_row(table, i), table->column_count);
    fputs("</tbody>\n</table>\n", out);
}

const struct format format_html = {
    .name = "html",
    .max_rows = 250,
    .max_bytes = MAX_BYTES,
    .heading = print_heading,
    .paragraph = print_paragraph,
    .facts = print_facts,
    .figures = print_figures,
    .warnings = print_warnings,
    .table = print_table,
    .timeline = chart_print,
    .end = print_end,
};
