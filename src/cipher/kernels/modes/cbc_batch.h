/* CBC encryption of many pages at once: each lane of each vector carries the chain of one page.
 *
 * Pages lie a multiple of 4 KiB apart, so their blocks at one offset share a set of the L1 cache,
 * and 16 pages evict each other. Each cache line is therefore touched once: it is read whole and
 * transposed into a stage, encrypted there, then transposed back and written whole. While one stage
 * is in its rounds, the other is emptied and refilled, a tile between two rounds. As in cbc.h, the
 * next plaintext joins the last round's key. */
#ifndef PAGECRYPT_CBC_BATCH_H
#define PAGECRYPT_CBC_BATCH_H

#include "rounds.h"

enum { LINE_BLOCKS = LINE_BYTES / BLOCK_BYTES, LINE_VECTORS = LINE_BYTES / VECTOR_BYTES };

/* One cache line of each page, by block and then by page. */
typedef struct {
    vector blocks[LINE_BLOCKS][GROUP_VECTORS];
} stage;

/* A tile is a square: one vector from each of the VECTOR_BLOCKS pages in a column of the stage. */
typedef struct {
    vector *staged;
    const pagecrypt_page *pages;
    size_t offset;
} tile;

INLINE tile tile_at(stage *s, const pagecrypt_page *pages, size_t line_offset, int step, int number,
                    int count) {
    int per_step = count / VECTOR_BLOCKS;
    int column = step * (per_step / LINE_VECTORS) + number / LINE_VECTORS,
        part = number % LINE_VECTORS;
    return (tile){(vector *)s->blocks + part * VECTOR_BLOCKS * GROUP_VECTORS + column,
                  pages + column * VECTOR_BLOCKS, line_offset + (size_t)part * VECTOR_BYTES};
}

INLINE void tile_read(tile t, end_keys ends) {
    vector rows[VECTOR_BLOCKS];
    UNROLLED(i, VECTOR_BLOCKS)
        rows[i] = vector_load(t.pages[i].in + t.offset);
    vector_transpose(rows);
    UNROLLED(i, VECTOR_BLOCKS)
        t.staged[i * GROUP_VECTORS] = whiten(ends, rows[i]);
}

INLINE void tile_write(tile t) {
    vector rows[VECTOR_BLOCKS];
    UNROLLED(i, VECTOR_BLOCKS)
        rows[i] = t.staged[i * GROUP_VECTORS];
    vector_transpose(rows);
    UNROLLED(i, VECTOR_BLOCKS)
        vector_store(t.pages[i].out + t.offset, rows[i]);
}

/* Encrypts whole lines of count * VECTOR_BLOCKS pages. `chains` holds their IVs, and is updated. */
INLINE void cbc_lines(const round_keys *keys, vector *chains, const pagecrypt_page *pages,
                      size_t length, int count) {
    const end_keys ends = end_keys_of(keys);
    const int tiles_per_step = count / VECTOR_BLOCKS,
              rounds_per_tile = GROUP_VECTORS / tiles_per_step;
    stage stages[2], *busy = &stages[0], *idle = &stages[1];
    vector v[GROUP_VECTORS];

    for (int step = 0; step < LINE_BLOCKS; step++) {
        UNROLLED(number, tiles_per_step)
            tile_read(tile_at(busy, pages, 0, step, number, count), ends);
    }
    UNROLLED(i, count)
        v[i] = chains[i] ^ busy->blocks[0][i];
    size_t offset = 0;
    do {
        /* The last line is read twice, and the second copy has no effect. */
        const size_t ahead = offset + LINE_BYTES < length ? offset + LINE_BYTES : offset;
        UNROLLED(step, LINE_BLOCKS) {
            UNROLLED(round, GROUP_VECTORS) {
                middle_round(keys, round, v, count, ENCRYPT);
                int number = round / rounds_per_tile;
                if (round % rounds_per_tile == 0 && __builtin_expect(offset != 0, 1))
                    tile_write(tile_at(idle, pages, offset - LINE_BYTES, step, number, count));
                if (round % rounds_per_tile == rounds_per_tile / 2)
                    tile_read(tile_at(idle, pages, ahead, step, number, count), ends);
                reload_memory();
            }
            middle_rounds(keys, GROUP_VECTORS, v, count, ENCRYPT);
            const vector *next = step + 1 < LINE_BLOCKS ? busy->blocks[step + 1] : idle->blocks[0];
            UNROLLED(i, count) {
                vector plain = next[i];
                v[i] = last_round(ends, v[i], plain, ENCRYPT);
                busy->blocks[step][i] = v[i] ^ plain;
                PIN(v[i]);
            }
        }
        stage *finished = busy;
        busy = idle;
        idle = finished;
        offset += LINE_BYTES;
    } while (offset < length);
    UNROLLED(i, count)
        chains[i] = idle->blocks[LINE_BLOCKS - 1][i];
    for (int step = 0; step < LINE_BLOCKS; step++) {
        UNROLLED(number, tiles_per_step)
            tile_write(tile_at(idle, pages, length - LINE_BYTES, step, number, count));
    }
    explicit_bzero(stages, sizeof stages); /* plaintext XOR a round key */
}

static void cbc_group_lines(const round_keys *keys, vector *chains, const pagecrypt_page *pages,
                            size_t page_count, size_t length) {
    if (page_count > GROUP_BLOCKS / 2)
        cbc_lines(keys, chains, pages, length, GROUP_VECTORS);
    else
        cbc_lines(keys, chains, pages, length, GROUP_VECTORS / 2);
}

/* At most GROUP_BLOCKS pages. Spare lanes repeat the last page, and write the same bytes to it. */
static void cbc_encrypt_group(const round_keys *keys, const pagecrypt_page *pages, size_t count,
                              size_t length) {
    pagecrypt_page lanes[GROUP_BLOCKS];
    vector chains[GROUP_VECTORS];
    for (size_t i = 0; i < GROUP_BLOCKS; i++) {
        lanes[i] = pages[i < count ? i : count - 1];
        memcpy((uint8_t *)chains + i * BLOCK_BYTES, lanes[i].iv, BLOCK_BYTES);
    }
    const size_t rest = length % LINE_BYTES, whole = length - rest;
    if (whole)
        cbc_group_lines(keys, chains, lanes, count, whole);
    if (rest) {
        uint8_t padded[GROUP_BLOCKS][LINE_BYTES] = {{0}};
        for (size_t i = 0; i < GROUP_BLOCKS; i++) {
            if (i < count)
                memcpy(padded[i], pages[i].in + whole, rest);
            lanes[i].in = lanes[i].out = padded[i];
        }
        cbc_group_lines(keys, chains, lanes, count, LINE_BYTES);
        for (size_t i = 0; i < count; i++)
            memcpy(pages[i].out + whole, padded[i], rest);
    }
}

static int cbc_encrypt_batch(void *state, const pagecrypt_page *pages, size_t count,
                             size_t length) {
    const round_keys *keys = &((const kernel_state *)state)->data[ENCRYPT];
    for (size_t done = 0; done < count; done += GROUP_BLOCKS)
        cbc_encrypt_group(keys, pages + done,
                          count - done < GROUP_BLOCKS ? count - done : GROUP_BLOCKS, length);
    return PAGECRYPT_OK;
}

#endif
