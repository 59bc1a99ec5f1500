"""The built-in SQL functions that change nothing, and read no file, table or secret."""

import re

from guard.constraints.sql.names import Name, fold, words

_SAME_AS = {"databricks": "spark", "presto": "trino"}
_CLICKHOUSE_CONVERSION = re.compile(
    "to(?:u?int[0-9]+|float[0-9]+|decimal[0-9]+|date(?:time)?[0-9]*|string|uuid|typename|timezone"
    "|(?:startof|interval)(?:year|quarter|month|week|day|hour|minute|second|interval)"
    "|(?:iso)?(?:year|week)|quarter|month|monday|dayof(?:year|month|week)|hour|minute|second"
    "|startof(?:five|ten|fifteen)minutes|yyyymm(?:dd)?|unixtimestamp)"
)
_CLICKHOUSE_SUFFIXES = re.compile(
    r"(?:if|array|distinct|merge|state|or(?:null|zero|default)){1,3}$"
)


def is_pure(function: Name, dialect: str) -> bool:
    """Whether a call in an expression is known to be harmless."""
    *schema, name = fold(function, "postgres")
    if schema == [""]:  # A method of a value, as in `(SELECT … FOR XML PATH, TYPE).value(…)`.
        if dialect != "duckdb":
            return dialect == "tsql" and name in ("value", "query", "exist")
    elif schema and (dialect, *schema) not in (("postgres", "pg_catalog"), ("bigquery", "safe")):
        return False
    if dialect == "clickhouse" and not _is_listed(name, dialect):
        name = _CLICKHOUSE_SUFFIXES.sub("", name[:64])
        return (
            name == "any"
            or bool(_CLICKHOUSE_CONVERSION.fullmatch(name))
            or _is_listed(name, dialect)
        )
    return _is_listed(name, dialect)


def reads_only_arguments(function: Name, dialect: str) -> bool:
    """Whether a call in FROM is harmless. There, DuckDB's `histogram(t, a)` reads the table `t`."""
    if dialect == "postgres":
        return is_pure(function, dialect)
    *schema, name = fold(function, "postgres")
    return not schema and name in _TABLE_FUNCTIONS.get(_SAME_AS.get(dialect, dialect), ())


def _is_listed(name: str, dialect: str) -> bool:
    return (
        name in OWN[_SAME_AS.get(dialect, dialect)]
        or (dialect != "mysql" and name in _STANDARD)
        or (dialect not in ("mysql", "postgres") and name in _WIDESPREAD)
    )


_TABLE_FUNCTIONS = {
    "sqlite": words("generate_series json_each json_tree jsonb_each jsonb_tree"),
    "duckdb": words("generate_series json_each json_tree range repeat unnest"),
    "tsql": words("generate_series openjson regexp_matches regexp_split_to_table string_split"),
    "bigquery": words("unnest"),
    "clickhouse": words("generate_series numbers zeros"),
    "snowflake": words("flatten generator split_to_table strtok_split_to_table"),
    "spark": words("""
        explode explode_outer inline inline_outer json_tuple posexplode posexplode_outer range stack
    """),
    "trino": words("sequence unnest"),
    "redshift": words("generate_series unnest"),
}

_STANDARD = words("""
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

_WIDESPREAD = words("""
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

# MySQL has its list alone: there, any other name is a stored function.
OWN = {
    "postgres": words("""
        acosd area array_reverse array_sample array_shuffle array_sort array_to_tsvector asind
        atan2d atand box casefold circle cosd cotd current_database current_schema current_schemas
        erf erfc format_type hashtext hostmask json_populate_record json_populate_recordset
        json_scalar json_serialize jsonb_contains jsonb_exists_all jsonb_exists_any
        jsonb_populate_record jsonb_populate_recordset jsonb_set_lax numnode parse_ident
        pg_column_size point random_normal range_intersect_agg set_masklen sind strip tand timeofday
        to_bin to_oct tsvector_to_array unistr uuidv4 uuidv7 version xmlagg xmlattributes xmlconcat
        xmlelement xmlforest xpath xpath_exists
    """),
    "mysql": words("""
        abs acos add_months adddate addtime any_value ascii asin atan atan2 avg bin bin_to_uuid
        bit_and bit_count bit_length bit_or bit_xor cast ceil ceiling char char_length
        character_length charset chr coalesce collation concat concat_ws connection_id conv convert
        convert_tz cos cot count crc32 cume_dist curdate current_date current_time current_timestamp
        current_user curtime database date date_add date_format date_sub datediff day dayname
        dayofmonth dayofweek dayofyear degrees dense_rank elt exp export_set extract extractvalue
        field find_in_set first_value floor format from_base64 from_days from_unixtime get_format
        greatest group_concat grouping hex hour if ifnull inet6_aton inet6_ntoa inet_aton inet_ntoa
        insert instr is_ipv4 is_ipv6 isnull json_array json_array_append json_array_insert
        json_arrayagg json_contains json_contains_path json_depth json_exists json_extract
        json_insert json_keys json_length json_merge json_merge_patch json_merge_preserve
        json_object json_objectagg json_overlaps json_pretty json_query json_quote json_remove
        json_replace json_search json_set json_type json_unquote json_valid json_value lag last_day
        last_value lcase lead least left length ln localtime localtimestamp locate log log10 log2
        lower lpad ltrim make_set makedate maketime match max md5 median microsecond mid min minute
        mod month monthname now nth_value ntile nullif nvl nvl2 oct octet_length ord percent_rank
        percentile_cont percentile_disc period_add period_diff pi point position pow power quarter
        quote radians rand rank regexp_instr regexp_like regexp_replace regexp_substr repeat replace
        reverse right round row_number rpad rtrim schema sec_to_time second session_user sha sha1
        sha2 sign sin soundex space sqrt st_astext st_contains st_distance st_distance_sphere
        st_geomfromtext st_within st_x st_y std stddev stddev_pop stddev_samp str_to_date strcmp
        subdate substr substring substring_index subtime sum sysdate system_user tan time
        time_format time_to_sec timediff timestamp timestampadd timestampdiff to_base64 to_char
        to_days to_seconds trim truncate ucase unhex unix_timestamp upper user utc_date utc_time
        utc_timestamp uuid uuid_to_bin var_pop var_samp variance version week weekday weekofyear
        year yearweek
    """),
    "sqlite": words("""
        glob json_error_position json_insert json_patch json_pretty json_quote json_remove
        json_replace jsonb jsonb_extract like likelihood likely randomblob sqlite_version unistr
        unlikely zeroblob
    """),
    "duckdb": words("""
        approx_quantile approx_top_k arbitrary argmax argmin array_distinct array_filter array_has
        array_slice array_sort array_transform array_value bar base64 bin century columns
        current_database current_schema damerau_levenshtein datesub decade element_at entropy epoch
        epoch_ms epoch_ns epoch_us even favg filter first flatten format_bytes from_base64 from_hex
        from_json fsum geomean hamming hash histogram isinf isnan isodow isoyear jaccard
        jaro_similarity jaro_winkler_similarity json_extract_string json_merge_patch json_pretty
        json_quote json_structure json_transform kurtosis last levenshtein list_aggregate
        list_append list_apply list_avg list_concat list_contains list_cosine_similarity list_count
        list_distinct list_element list_extract list_filter list_first list_has list_has_all
        list_has_any list_intersect list_last list_max list_median list_min list_position
        list_prepend list_reduce list_reverse list_reverse_sort list_slice list_sort list_sum
        list_transform list_unique list_value list_zip mad map map_concat map_contains map_entries
        map_extract map_from_entries map_keys map_values mean microsecond millisecond ord
        parse_filename prefix product quantile quantile_disc range regexp_escape regexp_extract_all
        regexp_full_match round_even skewness str_split string_split string_split_regex
        strip_accents strlen struct_extract struct_insert struct_pack suffix time_bucket to_base64
        to_hours to_minutes to_months to_seconds to_weeks to_years today try try_strptime url_decode
        url_encode version weekofyear weighted_avg xor
    """),
    "tsql": words("""
        approx_percentile_cont approx_percentile_disc atn2 binary_checksum checksum checksum_agg
        datalength date_bucket datediff_big datetime2fromparts datetimefromparts
        datetimeoffsetfromparts db_name difference grouping_id hashbytes isdate isjson isnumeric
        json_modify json_path_exists newid openjson parse parsename quotename replicate schema_name
        stdevp str string_escape suser_name suser_sname switchoffset sysdatetimeoffset
        sysutcdatetime timefromparts todatetimeoffset try_parse user_name var varp
    """),
    "oracle": words("""
        bitand from_tz grouping_id hextoraw json_serialize lengthb lnnvl nanvl new_time next_day
        nlssort numtodsinterval numtoyminterval ora_hash ratio_to_report rawtohex remainder
        standard_hash stats_mode substrb sys_connect_by_path sys_extract_utc sys_guid to_clob
        to_dsinterval to_timestamp_tz to_yminterval unistr validate_conversion vsize xmlagg
        xmlelement xmlforest
    """),
    "bigquery": words("""
        approx_top_count approx_top_sum array_concat array_concat_agg array_first array_last
        array_reverse byte_length contains_substr current_datetime date_from_unix_date datetime_add
        datetime_diff datetime_sub datetime_trunc edit_distance farm_fingerprint float64
        format_datetime format_time from_base64 from_hex generate_array generate_date_array
        generate_timestamp_array generate_uuid ieee_divide int64 is_inf is_nan json_extract_array
        json_extract_string_array json_query_array json_value_array logical_and logical_or
        parse_datetime parse_numeric parse_time parse_timestamp range_bucket regexp_extract_all
        safe_add safe_multiply safe_negate safe_subtract session_user st_area st_astext st_contains
        st_distance st_dwithin st_geogfromtext st_geogpoint st_x st_y time_add time_diff time_sub
        time_trunc timestamp_micros timestamp_millis timestamp_seconds to_base64 to_json_string
        unix_date unix_micros unix_millis unix_seconds
    """),
    "clickhouse": words("""
        adddays addhours addminutes addmonths addweeks addyears anylast argmax argmin arrayconcat
        arraycount arraydistinct arrayelement arrayexists arrayfilter arrayjoin arraymap arraymax
        arraymin arrayreverse arrayslice arraysort arraystringconcat arraysum assumenotnull
        cityhash64 currentdatabase domain empty endswith extractall formatdatetime
        formatreadablesize fromunixtimestamp grouparray groupuniqarray has hasall hasany indexof
        intdiv isnotnull jsonextract jsonextractbool jsonextractfloat jsonextractint jsonextractraw
        jsonextractstring jsonhas lengthutf8 map mapkeys mapvalues multiif notempty now64
        parsedatetimebesteffort positioncaseinsensitive quantile quantileexact quantiles
        quantiletdigest range replaceall replaceone replaceregexpall splitbychar splitbystring
        startswith stddevpop stddevsamp subtractdays subtracthours subtractmonths today topk tuple
        tupleelement uniqcombined uniqexact varpop varsamp version windowfunnel yesterday
    """),
    "snowflake": words("""
        array_compact array_construct array_distinct array_flatten array_slice array_unique_agg
        booland_agg boolor_agg conditional_change_event conditional_true_event current_database
        current_role current_schema current_user current_version current_warehouse date_from_parts
        dayofweekiso div0 div0null editdistance endswith equal_null get get_path hash hll
        is_null_value json_extract_path_text next_day nullifzero object_agg object_construct
        object_construct_keep_null object_delete object_insert object_keys previous_day
        ratio_to_report seq4 seq8 startswith strtok strtok_to_array time_slice timeadd
        timestamp_from_parts to_array to_boolean to_decimal to_double to_numeric to_object to_time
        to_timestamp_ltz to_timestamp_ntz to_timestamp_tz to_variant try_parse_json try_to_boolean
        try_to_date try_to_decimal try_to_double try_to_number try_to_time try_to_timestamp
        try_to_timestamp_ntz uniform uuid_string weekiso weekofyear zeroifnull
    """),
    "spark": words("""
        aggregate array_distinct array_except array_intersect array_join array_max array_min
        array_sort array_union arrays_zip base64 bround collect_list collect_set crc32
        current_catalog current_database current_schema current_user element_at endswith explode
        explode_outer filter first flatten format_number format_string from_json from_utc_timestamp
        get_json_object hash inline isnan isnotnull json_tuple kurtosis last levenshtein map
        map_entries map_from_arrays map_from_entries map_keys map_values mean named_struct next_day
        parse_url percentile percentile_approx pmod posexplode posexplode_outer regexp_extract_all
        sequence skewness slice sort_array stack startswith timestamp_millis timestamp_seconds
        to_unix_timestamp to_utc_timestamp transform try_divide try_element_at try_to_number
        try_to_timestamp unbase64 version weekofyear xxhash64
    """),
    "trino": words("""
        all_match any_match arbitrary array_distinct array_except array_intersect array_join
        array_max array_min array_sort array_union arrays_overlap at_timezone checksum codepoint
        date_parse day_of_month day_of_week day_of_year element_at filter flatten format_datetime
        from_base64 from_hex from_iso8601_date from_iso8601_timestamp from_utf8 geometric_mean
        histogram is_nan json_array_contains json_array_get json_format json_parse json_size
        kurtosis last_day_of_month levenshtein_distance map map_agg map_concat map_entries
        map_filter map_from_entries map_keys map_values multimap_agg parse_datetime reduce
        regexp_extract_all regexp_split sequence skewness slice split_to_map to_base64 to_iso8601
        to_unixtime to_utf8 transform transform_values try url_decode url_encode url_extract_host
        url_extract_parameter url_extract_path url_extract_query version week_of_year with_timezone
        zip zip_with
    """),
    "redshift": words("""
        crc32 current_database current_schema date_cmp date_part_year fnv_hash get_array_length
        is_valid_json is_valid_json_array json_extract_array_element_text json_parse json_serialize
        next_day ratio_to_report replicate split_to_array strtol timeofday version
    """),
}
