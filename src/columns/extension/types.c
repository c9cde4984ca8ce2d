/* Input and output. The binary form is the value itself, and the text form is its base64. Neither
 * needs the key. */
#include "crossing.h"

#include "common/base64.h"
#include "fmgr.h"
#include "libpq/pqformat.h"
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* The message never quotes the input, which may be a plaintext sent by mistake. */
static Datum accept_value(struct varlena *stored, int length, enum column_kind kind,
                          int error_code) {
    const struct column_value value = {(const uint8_t *)VARDATA(stored), (size_t)Max(length, 0)};
    if (!column_is_well_formed(value) || value.bytes[0] != kind) {
        const char *type = kind == COLUMN_TEXT   ? "enc_text"
                           : kind == COLUMN_INT4 ? "enc_int4"
                                                 : "enc_int8";
        ereport(ERROR, errcode(error_code), errmsg("invalid input for type %s", type),
                errdetail("It is not an encrypted value of this type, or has the wrong length."),
                errhint("Encrypt values in the client. Their text form is base64, and a text may "
                        "have up to 16 MiB."));
    }
    SET_VARSIZE(stored, VARHDRSZ + length);
    return PointerGetDatum(stored);
}

static Datum read_text(FunctionCallInfo fcinfo, enum column_kind kind) {
    const char *input = PG_GETARG_CSTRING(0);
    const int input_length = (int)strlen(input);
    const int capacity = (input_length / 4 + 1) * 3;
    struct varlena *stored = palloc(VARHDRSZ + (size_t)capacity);
    const int length = pg_b64_decode(input, input_length, (void *)VARDATA(stored), capacity);
    return accept_value(stored, length, kind, ERRCODE_INVALID_TEXT_REPRESENTATION);
}

static Datum read_binary(FunctionCallInfo fcinfo, enum column_kind kind) {
    StringInfo message = (StringInfo)PG_GETARG_POINTER(0);
    const int length = message->len - message->cursor;
    struct varlena *stored = palloc(VARHDRSZ + (size_t)length);
    pq_copymsgbytes(message, VARDATA(stored), length);
    return accept_value(stored, length, kind, ERRCODE_INVALID_BINARY_REPRESENTATION);
}

PG_FUNCTION_INFO_V1(enc_int4_in);
Datum enc_int4_in(PG_FUNCTION_ARGS) {
    return read_text(fcinfo, COLUMN_INT4);
}

PG_FUNCTION_INFO_V1(enc_int8_in);
Datum enc_int8_in(PG_FUNCTION_ARGS) {
    return read_text(fcinfo, COLUMN_INT8);
}

PG_FUNCTION_INFO_V1(enc_text_in);
Datum enc_text_in(PG_FUNCTION_ARGS) {
    return read_text(fcinfo, COLUMN_TEXT);
}

PG_FUNCTION_INFO_V1(enc_int4_recv);
Datum enc_int4_recv(PG_FUNCTION_ARGS) {
    return read_binary(fcinfo, COLUMN_INT4);
}

PG_FUNCTION_INFO_V1(enc_int8_recv);
Datum enc_int8_recv(PG_FUNCTION_ARGS) {
    return read_binary(fcinfo, COLUMN_INT8);
}

PG_FUNCTION_INFO_V1(enc_text_recv);
Datum enc_text_recv(PG_FUNCTION_ARGS) {
    return read_binary(fcinfo, COLUMN_TEXT);
}

PG_FUNCTION_INFO_V1(enc_out);
Datum enc_out(PG_FUNCTION_ARGS) {
    const struct column_value value = value_of(PG_GETARG_VARLENA_PP(0));
    const int capacity = pg_b64_enc_len((int)value.length);
    char *output = palloc((size_t)capacity + 1);
    const int length =
        pg_b64_encode((const void *)value.bytes, (int)value.length, output, capacity);
    if (length < 0) {
        elog(ERROR, "cannot encode an encrypted value");
    }
    output[length] = '\0';
    PG_RETURN_CSTRING(output);
}

PG_FUNCTION_INFO_V1(enc_send);
Datum enc_send(PG_FUNCTION_ARGS) {
    PG_RETURN_BYTEA_P(PG_GETARG_BYTEA_P_COPY(0));
}
