package firesteel.pretrained

import firesteel.pretrained.files.{Config, Keys}

/**
 * Every key that `transformers`, `sentence-transformers`, `peft` and `timm` read from a model's
 * files. `SettingsSuite` holds these lists to those libraries' source and results.
 */
private[firesteel] object KnownKeys {

  /** The releases that these lists cover. */
  val TransformersRelease: (Int, Int) = (5, 27)
  val SentencesRelease: (Int, Int) = (6, 3)

  /** A later release may read a key that is not listed here. */
  def isCovered(version: String, release: (Int, Int)): Boolean =
    """(\d{1,9})\.(\d{1,9})""".r.findPrefixMatchOf(version).forall { found =>
      Ordering[(Int, Int)].lteq((found.group(1).toInt, found.group(2).toInt), release)
    }

  /** Whether a listed release of `transformers` saved the model that has this `config.json`. */
  def isCovered(model: Config): Boolean =
    isCovered(model.text("transformers_version", ""), TransformersRelease)

  val model: Keys = new Keys(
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
    inert = Seq(
      // How and where it runs, and what else it returns.
      """_attn_implementation _attn_implementation_internal _experts_implementation
      _experts_implementation_internal attn_implementation base_model_pp_plan base_model_tp_plan
      chunk_size_feed_forward distributed_config dtype experts_implementation
      gradient_checkpointing output_attentions output_hidden_states return_dict torch_dtype
      use_cache""",
      // How new weights are drawn and trained.
      """classifier_dropout drop_path_rate init_std initializer_factor initializer_range
      layerscale_value seq_classif_dropout sinusoidal_pos_embds""",
      // Other heads and other families.
      """_out_features _out_indices apply_layernorm attention_chunk_size bos_token_id decoder
      encoder encoder_stride eos_token_id features_only is_encoder_decoder layer_types
      out_features out_indices pooler_act pooler_output_size qa_dropout reshape_hidden_states
      rope_scaling rope_theta sep_token_id sliding_window stage_names sub_configs
      tie_word_embeddings use_mask_token""",
      // Records, and what earlier releases left in well-known models.
      """_commit_hash _name_or_path _num_labels directionality extra_files finetuning_task label2id
      model_name name_or_path output_past pooler_fc_size pooler_num_attention_heads
      pooler_num_fc_layers pooler_size_per_head pooler_type tie_weights_""").mkString(" "),
    refused = """add_cross_attention configuration_files fusion_config is_causal per_layer_config
      transformers_weights=model.safetensors|model.safetensors.index.json""")

  val tokenizer: Keys = new Keys(
    read = """add_prefix_space added_tokens_decoder additional_special_tokens bos_token
      chat_template cls_token do_lower_case eos_token extra_special_tokens mask_token max_len
      model_input_names model_max_length model_specific_special_tokens pad_token sep_token
      strip_accents tokenize_chinese_chars tokenizer_class truncation_side unk_token""",
    inert = Seq(
      // A row is never padded, and each call of the library's says how it is cut.
      """max_length pad_to_multiple_of pad_token_type_id padding_side stride truncation_strategy""",
      // Decoding, offsets and chat.
      """chat_control_tokens clean_up_tokenization_spaces errors response_schema response_template
      clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output
      sanitize_control_tokens trim_offsets""",
      // The files, or the class, count above these.
      """add_bos_token add_eos_token do_basic_tokenize never_split tokenizer tokenizer_file unk_id
      vocab_file""",
      // Records.
      """_commit_hash backend files_loaded is_local local_files_only name_or_path processor_class
      special_tokens_map_file verbose""").mkString(" "),
    refused = """_json_padding _json_truncation _spm_precompiled_charsmap auto_map
      fast_tokenizer_files fix_mistral_regex gguf_file init_inputs merges post_processor
      split_special_tokens tokenizer_object tokenizer_padding tokenizer_truncation vocab""")

  val processor: Keys = new Keys(
    read = """crop_pct crop_size default_to_square do_center_crop do_normalize do_pad do_rescale
      do_resize feature_extractor_type image_mean image_processor_type image_std resample
      rescale_factor size""",
    inert = """data_format device disable_grouping do_convert_rgb image_seq_length
      input_data_format pad_size processor_class return_tensors""",
    refused = "auto_map")

  val adapter: Keys = new Keys(
    read = """alpha_pattern exclude_modules layers_to_transform lora_alpha modules_to_save
      peft_type target_modules task_type use_rslora""",
    // The tensors' shapes give the ranks.
    inert = """auto_mapping base_model_name_or_path ensure_weight_tying eva_config fan_in_fan_out
      inference_mode layers_pattern lora_dropout megatron_core peft_version qalora_group_size r
      rank_pattern revision runtime_config""",
    // The other ways to start an adapter change the base model's weights.
    refused = """alora_invocation_tokens arrow_config astra_config bias=none corda_config
      init_lora_weights=true|false|gaussian|eva|orthogonal kasa_config layer_replication
      loftq_config lora_bias lora_ga_config megatron_config monteclora_config
      target_parameters trainable_token_indices use_bdlora use_dora use_qalora velora_config""")

  /** Of `config_sentence_transformers.json`. */
  val sentences: Keys = new Keys(
    read = "__version__ activation_fn default_prompt_name model_type prompts truncate_dim",
    inert = "keep_in_fp32_modules requirements similarity_fn_name")

  /** Of an entry in `modules.json`. */
  val module: Keys = new Keys(read = "name path type", inert = "idx kwargs")

  /** Of `sentence_bert_config.json`. */
  val transformer: Keys = new Keys(
    read = "do_lower_case max_seq_length modality_config module_output_name transformer_task",
    inert = "backend unpad_inputs",
    refused = """config_args config_kwargs document_length model_args model_kwargs
      model_name_or_path processing_kwargs processor_kwargs query_expansion query_length
      tokenizer_args tokenizer_name_or_path""")

  val pooling: Keys = new Keys(
    read = """include_prompt pooling_mode pooling_mode_cls_token pooling_mode_lasttoken
      pooling_mode_max_tokens pooling_mode_mean_sqrt_len_tokens pooling_mode_mean_tokens
      pooling_mode_weightedmean_tokens""",
    inert = "embedding_dimension word_embedding_dimension")

  val dense: Keys = new Keys(
    read = "activation_function bias module_input_name out_features use_residual",
    inert = "in_features init_bias init_weight",
    refused = "module_output_name=sentence_embedding")

  val normalize: Keys = new Keys(
    read = "",
    refused = "module_input_name=sentence_embedding module_output_name=sentence_embedding")

  /** Of the `config.json` of a model of timm's. */
  val timm: Keys = new Keys(
    read = "architecture global_pool label_names model_args num_classes pretrained_cfg",
    inert = "label_descriptions num_features")

  /** Of its `pretrained_cfg`. */
  val timmData: Keys = new Keys(
    read = "crop_mode crop_pct input_size interpolation label_names mean num_classes std",
    inert = """architecture classifier description file first_conv fixed_input_size hf_hub_id
      label_descriptions license min_input_size notes origin_url paper_ids paper_name pool_size
      source state_dict tag test_crop_pct test_input_size test_pool_size url""",
    refused = """custom_load hf_hub_filename=model.safetensors|pytorch_model.bin label_offset=0""")

  /** Of its `model_args`. */
  val timmArguments: Keys = new Keys(
    read = "channels layers num_classes",
    inert = "bn_momentum device drop_block_rate drop_path_rate drop_rate dtype zero_init_last",
    refused = """aa_layer act_layer avg_down base_width block block_args block_reduce_first=1 bn_eps
      cardinality channel_multiplier depth_multiplier down_kernel_size=1 feature_cls features_only
      fix_stem global_pool=avg group_size head_bias=true head_norm in_chans=3
      layer_scale_init_value norm_layer num_features out_indices output_stride=32 pad_type
      pretrained pruned replace_stem_pool round_chs_fn se_from_exp=true se_layer stem_size
      stem_type stem_width=64 variant""")
}
