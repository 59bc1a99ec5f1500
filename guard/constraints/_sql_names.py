"""SQL names: how each dialect folds them, and which functions have no side effects."""

import re
import string
from typing import TypeAlias

from guard.constraints._text import excerpt

Name: TypeAlias = tuple[tuple[str, bool], ...]
"""The parts of a dotted name, each with whether it was quoted."""

# Databases fold ASCII only, where `str.lower` would turn the Kelvin sign into `k`.
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)
_PART = r'"([^"]+)"|([^\s."`\'();]+)'


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def lower(text: str) -> str:
    return text.translate(_LOWER)


def read_name(entry: str) -> Name:
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART})){{0,2}}", entry):
        raise ValueError(f'{excerpt(entry)} is not a name such as orders, sales.* or "Order Lines"')
    return tuple((quoted or bare, bool(quoted)) for quoted, bare in re.findall(_PART, entry))


def fold(name: Name, dialect: str) -> tuple[str, ...]:
    """The spelling under which the database looks a name up."""
    if dialect in ("mysql", "bigquery", "clickhouse"):
        return tuple(part for part, _ in name)
    if dialect in ("oracle", "snowflake"):
        return tuple(part if quoted else part.translate(_UPPER) for part, quoted in name)
    return tuple(part if quoted and dialect == "postgres" else lower(part) for part, quoted in name)


def is_pure(function: Name, dialect: str) -> bool:
    """Whether this is a built-in that changes nothing and reads no file, table or setting."""
    *schema, name = fold(function, "postgres")
    if schema and (dialect, *schema) not in (("postgres", "pg_catalog"), ("bigquery", "safe")):
        return False
    return name in _PURE or (dialect != "postgres" and name in _PURE_OUTSIDE_POSTGRES)


_PURE = words("""
    any_value array_agg avg bit_and bit_or bit_xor bool_and bool_or corr count covar_pop covar_samp
    every grouping max min mode percentile_cont percentile_disc range_agg regr_avgx regr_avgy
    regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy stddev stddev_pop
    stddev_samp string_agg sum var_pop var_samp variance
    cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank
    row_number

    cast coalesce greatest least nullif num_nonnulls num_nulls pg_typeof pg_size_pretty
    bool float4 float8 int2 int4 int8 text

    abs acos acosh asin asinh atan atan2 atanh cbrt ceil ceiling cos cosh cot degrees div exp
    factorial floor gcd lcm ln log log10 min_scale mod pi pow power radians random round scale sign
    sin sinh sqrt tan tanh trim_scale trunc width_bucket gen_random_uuid

    ascii bit_count bit_length btrim char_length character_length chr concat concat_ws convert
    convert_from convert_to decode encode format get_bit get_byte initcap left length lower lpad
    ltrim md5 normalize octet_length overlay position quote_ident quote_literal quote_nullable
    regexp_count regexp_instr regexp_like regexp_match regexp_matches regexp_replace
    regexp_split_to_array regexp_split_to_table regexp_substr repeat replace reverse right rpad
    rtrim sha224 sha256 sha384 sha512 split_part starts_with string_to_array string_to_table strpos
    substr substring to_ascii to_char to_hex to_number translate trim upper

    age clock_timestamp current_date current_time current_timestamp date date_add date_bin
    date_part date_subtract date_trunc extract isfinite justify_days justify_hours justify_interval
    localtime localtimestamp make_date make_interval make_time make_timestamp make_timestamptz now
    statement_timestamp timezone to_date to_timestamp transaction_timestamp

    array_append array_cat array_dims array_fill array_length array_lower array_ndims
    array_position array_positions array_prepend array_remove array_replace array_to_string
    array_upper cardinality generate_series generate_subscripts trim_array unnest
    daterange int4range int8range isempty lower_inc lower_inf numrange range_merge tsrange
    tstzrange upper_inc upper_inf

    array_to_json json_agg json_array json_array_elements json_array_elements_text
    json_array_length json_arrayagg json_build_array json_build_object json_each json_each_text
    json_exists json_extract_path json_extract_path_text json_object json_object_agg
    json_object_keys json_objectagg json_query json_strip_nulls json_to_record json_to_recordset
    json_typeof json_value jsonb_agg jsonb_array_elements jsonb_array_elements_text
    jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each jsonb_each_text jsonb_exists
    jsonb_extract_path jsonb_extract_path_text jsonb_insert jsonb_object jsonb_object_agg
    jsonb_object_keys jsonb_path_exists jsonb_path_match jsonb_path_query jsonb_path_query_array
    jsonb_path_query_first jsonb_pretty jsonb_set jsonb_strip_nulls jsonb_to_record
    jsonb_to_recordset jsonb_typeof row_to_json to_json to_jsonb

    phraseto_tsquery plainto_tsquery setweight to_tsquery to_tsvector ts_headline ts_rank
    ts_rank_cd websearch_to_tsquery abbrev broadcast family host masklen netmask network
""")

_PURE_OUTSIDE_POSTGRES = words("""
    approx_count_distinct approx_distinct approx_percentile approx_quantiles arg_max arg_min
    count_big count_if countif group_concat list listagg max_by median min_by quantile_cont std
    stdev total uniq

    choose if iff ifnull iif isnull nvl nvl2 safe_cast safe_divide try_cast try_convert typeof
    log2 rand square truncate uuid struct array_contains array_size size

    char charindex contains ends_with field find_in_set hex insert instr lcase len locate match mid
    patindex printf quote regexp_contains regexp_extract sha1 sha2 soundex space split stuff
    substring_index to_varchar ucase unhex unicode

    add_months adddate convert_timezone convert_tz curdate curtime date_diff date_format date_sub
    dateadd datediff datefromparts datename datepart datetime datetrunc day dayname dayofmonth
    dayofweek dayofyear eomonth format_date format_timestamp from_unixtime getdate getutcdate hour
    julianday last_day makedate minute month monthname months_between parse_date quarter second
    str_to_date strftime strptime subdate sysdate sysdatetime time time_format timediff timestamp
    timestamp_add timestamp_diff timestamp_sub timestamp_trunc timestampadd timestampdiff to_days
    unix_timestamp unixepoch utc_date utc_timestamp week weekday year yearweek

    json json_contains json_extract json_extract_scalar json_group_array json_group_object
    json_keys json_length json_set json_type json_unquote json_valid parse_json
""")
