package firesteel.pretrained

import firesteel.pretrained.files.{Config, KeyRules}

/**
 * Lists every key that `transformers`, `sentence-transformers`, `peft` and `timm` read from a
 * model's files, so that no setting is ignored by accident. `SettingsSuite` checks the lists
 * against those libraries' source and results. [[KeyRules]] explains the three kinds of list.
 */
private[firesteel] object KnownKeys {

  /** The releases that these lists cover. */
  val TransformersRelease: (Int, Int) = (5, 27)
  val SentencesRelease: (Int, Int) = (6, 3)

  /**
   * Whether `version` is no later than `release`. A later one may read keys that are not listed
   * here.
   */
  def isCovered(version: String, release: (Int, Int)): Boolean =
    """(\d{1,9})\.(\d{1,9})""".r.findPrefixMatchOf(version).forall { found =>
      Ordering[(Int, Int)].lteq((found.group(1).toInt, found.group(2).toInt), release)
    }

  /**
   * Whether the model with this `config.json` was saved by a release of `transformers` that the
   * lists cover.
   */
  def isCovered(model: Config): Boolean =
    isCovered(model.text("transformers_version", ""), TransformersRelease)

  /** The keys of `config.json`. */
  val model: KeyRules = new KeyRules(
    read = """activation architectures attention_dropout attention_probs_dropout_prob auto_map
      depths dim downsample_in_bottleneck downsample_in_first_stage dropout embedding_size
      firesteel_label_type firesteel_predicts_numbers
      head_dim hidden_act hidden_dim hidden_dropout_prob hidden_size
      hidden_sizes id2label image_size intermediate_size is_decoder layer_norm_eps layer_type
      max_position_embeddings mlp_ratio model_type n_heads n_layers num_attention_heads
      num_channels num_hidden_layers num_labels pad_token_id patch_size position_embedding_type
      problem_type qkv_bias quantization_config relative_attention_num_buckets
      sbert_ce_default_activation_function sentence_transformers tokenizer_class
      transformers_version type_vocab_size use_swiglu_ffn vocab_size""",
    noEffect = Seq(
      // These say how and where the model runs, and what else it returns.
      """_attn_implementation _attn_implementation_internal _experts_implementation
      _experts_implementation_internal attn_implementation base_model_pp_plan base_model_tp_plan
      chunk_size_feed_forward distributed_config dtype experts_implementation
      gradient_checkpointing output_attentions output_hidden_states return_dict torch_dtype
      use_cache""",
      // These say how new weights are initialised and trained.
      """classifier_dropout drop_path_rate init_std initializer_factor initializer_range
      layerscale_value seq_classif_dropout sinusoidal_pos_embds""",
      // These belong to other heads and other families.
      """_out_features _out_indices apply_layernorm attention_chunk_size bos_token_id decoder
      encoder encoder_stride eos_token_id features_only is_encoder_decoder layer_types
      out_features out_indices pooler_act pooler_output_size qa_dropout reshape_hidden_states
      rope_scaling rope_theta sep_token_id sliding_window stage_names sub_configs
      tie_word_embeddings use_mask_token""",
      // These are metadata, or leftovers of earlier releases in well-known models.
      """_commit_hash _name_or_path _num_labels directionality extra_files finetuning_task label2id
      model_name name_or_path output_past pooler_fc_size pooler_num_attention_heads
      pooler_num_fc_layers pooler_size_per_head pooler_type tie_weights_""").mkString(" "),
    refused = """add_cross_attention configuration_files fusion_config is_causal per_layer_config
      transformers_weights=model.safetensors|model.safetensors.index.json""")

  /** The keys of `tokenizer_config.json`. */
  val tokenizer: KeyRules = new KeyRules(
    read = """add_prefix_space added_tokens_decoder additional_special_tokens bos_token
      chat_template cls_token do_lower_case eos_token extra_special_tokens mask_token max_len
      model_input_names model_max_length model_specific_special_tokens pad_token sep_token
      strip_accents tokenize_chinese_chars tokenizer_class truncation_side unk_token""",
    noEffect = Seq(
      // We never pad a row, and each call into the library says for itself how to truncate.
      """max_length pad_to_multiple_of pad_token_type_id padding_side stride truncation_strategy""",
      // These concern decoding, offsets and chat.
      """chat_control_tokens clean_up_tokenization_spaces errors response_schema response_template
      clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output
      sanitize_control_tokens trim_offsets""",
      // The tokenizer's files or its class override these.
      """add_bos_token add_eos_token do_basic_tokenize never_split tokenizer tokenizer_file unk_id
      vocab_file""",
      // These are metadata.
      """_commit_hash backend files_loaded is_local local_files_only name_or_path processor_class
      special_tokens_map_file verbose""").mkString(" "),
    refused = """_json_padding _json_truncation _spm_precompiled_charsmap auto_map
      fast_tokenizer_files fix_mistral_regex gguf_file init_inputs merges post_processor
      split_special_tokens tokenizer_object tokenizer_padding tokenizer_truncation vocab""")

  /** The keys of `preprocessor_config.json`. */
  val processor: KeyRules = new KeyRules(
    read = """crop_pct crop_size default_to_square do_center_crop do_normalize do_pad do_rescale
      do_resize feature_extractor_type image_mean image_processor_type image_std resample
      rescale_factor size""",
    noEffect = """data_format device disable_grouping do_convert_rgb image_seq_length
      input_data_format pad_size processor_class return_tensors""",
    refused = "auto_map")

  /** The keys of `adapter_config.json`. */
  val adapter: KeyRules = new KeyRules(
    read = """alpha_pattern exclude_modules layers_to_transform lora_alpha modules_to_save
      peft_type target_modules task_type use_rslora""",
    // The ranks are among these, because the tensors' shapes give them.
    noEffect = """auto_mapping base_model_name_or_path ensure_weight_tying eva_config fan_in_fan_out
      inference_mode layers_pattern lora_dropout megatron_core peft_version qalora_group_size r
      rank_pattern revision runtime_config""",
    // `init_lora_weights` is limited because its other values change the base model's weights.
    refused = """alora_invocation_tokens arrow_config astra_config bias=none corda_config
      init_lora_weights=true|false|gaussian|eva|orthogonal kasa_config layer_replication
      loftq_config lora_bias lora_ga_config megatron_config monteclora_config
      target_parameters trainable_token_indices use_bdlora use_dora use_qalora velora_config""")

  /** The keys of `config_sentence_transformers.json`. */
  val sentences: KeyRules = new KeyRules(
    read = "__version__ activation_fn default_prompt_name model_type prompts truncate_dim",
    noEffect = "keep_in_fp32_modules requirements similarity_fn_name")

  /** The keys of an entry in `modules.json`. */
  val module: KeyRules = new KeyRules(read = "name path type", noEffect = "idx kwargs")

  /** The keys of `sentence_bert_config.json`. */
  val transformer: KeyRules = new KeyRules(
    read = "do_lower_case max_seq_length modality_config module_output_name transformer_task",
    noEffect = "backend unpad_inputs",
    refused = """config_args config_kwargs document_length model_args model_kwargs
      model_name_or_path processing_kwargs processor_kwargs query_expansion query_length
      tokenizer_args tokenizer_name_or_path""")

  /** The keys in the `config.json` of a Pooling module. Those of Dense and Normalize follow. */
  val pooling: KeyRules = new KeyRules(
    read = """include_prompt pooling_mode pooling_mode_cls_token pooling_mode_lasttoken
      pooling_mode_max_tokens pooling_mode_mean_sqrt_len_tokens pooling_mode_mean_tokens
      pooling_mode_weightedmean_tokens""",
    noEffect = "embedding_dimension word_embedding_dimension")

  val dense: KeyRules = new KeyRules(
    read = "activation_function bias module_input_name out_features use_residual",
    noEffect = "in_features init_bias init_weight",
    refused = "module_output_name=sentence_embedding")

  val normalize: KeyRules = new KeyRules(
    read = "",
    refused = "module_input_name=sentence_embedding module_output_name=sentence_embedding")

  /** The keys of a timm model's `config.json`. */
  val timm: KeyRules = new KeyRules(
    read = "architecture global_pool label_names model_args num_classes pretrained_cfg",
    noEffect = "label_descriptions num_features")

  /** The keys of the `pretrained_cfg` in that file. */
  val timmData: KeyRules = new KeyRules(
    read = "crop_mode crop_pct input_size interpolation label_names mean num_classes std",
    noEffect = """architecture classifier description file first_conv fixed_input_size hf_hub_id
      label_descriptions license min_input_size notes origin_url paper_ids paper_name pool_size
      source state_dict tag test_crop_pct test_input_size test_pool_size url""",
    refused = """custom_load hf_hub_filename=model.safetensors|pytorch_model.bin label_offset=0""")

  /** The keys of the `model_args` in that file. */
  val timmArguments: KeyRules = new KeyRules(
    read = "channels layers num_classes",
    noEffect = "bn_momentum device drop_block_rate drop_path_rate drop_rate dtype zero_init_last",
    refused = """aa_layer act_layer avg_down base_width block block_args block_reduce_first=1 bn_eps
      cardinality channel_multiplier depth_multiplier down_kernel_size=1 feature_cls features_only
      fix_stem global_pool=avg group_size head_bias=true head_norm in_chans=3
      layer_scale_init_value norm_layer num_features out_indices output_stride=32 pad_type
      pretrained pruned replace_stem_pool round_chs_fn se_from_exp=true se_layer stem_size
      stem_type stem_width=64 variant""")
}
